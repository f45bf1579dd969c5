/* Keeps snapshots of the rings, and decides when each is written. The recording has them in order
 * of time, so that each needs only the sideband that is new. Under --slower-than, one snapshot of
 * ordinary calls, the baseline, is kept for comparison.
 *
 * Time never runs backwards in a recording, so no snapshot can add to what an earlier one has left
 * out. Each therefore reaches back to the oldest call that is still open, which may yet be slow. */
#include "common/util/notice.h"
#include "pt-record/recording/needed_code.h"
#include "pt-record/recording/outcome.h"
#include "pt-record/recording/recorder.h"
#include "pt-record/recording/sideband_output.h"
#include "pt-record/recording/snapshot_code.h"
#include "pt-record/system/clock.h"

enum {
	/* The baseline is retaken after 8, 64, 512... calls, when the program is warm. */
	BASELINE_GROWTH = 8,
	PAUSE_LIMIT = 65536,
};

#define FORGETTING_INTERVAL (NS_PER_SECOND / 2)
/* How long the last snapshot waits for the other spans of its incident to end. */
#define INCIDENT_WAIT (100 * NS_PER_MS)
/* A span this old is assumed to lie in no future snapshot. */
#define SPARE_SPAN_AGE (10 * NS_PER_SECOND)

static int keep_sideband(struct error *err, struct recorder *recorder,
			 const struct sideband_record *record)
{
	return history_add(err, &recorder->history, record, recorder->sequence);
}

/* The stop indicator reports a span only when it ends. */
static uint64_t before_any_indicated_span(uint64_t time)
{
	return time - min_u64(time, LONGEST_INDICATED_SPAN);
}

/* Where the samples begin, for a snapshot of what began at `start` or of any open call. */
static uint64_t reach(const struct recorder *recorder, uint64_t start, bool with_open_calls)
{
	if (with_open_calls && recorder->trigger.tracker)
		start = min_u64(start, tracker_oldest_start(recorder->trigger.tracker));
	if (with_open_calls && recorder->trigger.has_indicated_span)
		start = min_u64(start, before_any_indicated_span(recorder->latest_time));
	return recorder->samples.size_limit ? 0 : start - min_u64(start, recorder->samples.window);
}

/* Drops what no snapshot can reach any more, so that memory stays level while the recorder waits.
 * It counts from its own last run, not from now: if the recorder was stopped in between, the
 * target's exit may be long past and still be about to get a snapshot. */
static int forget_the_past(struct error *err, struct recorder *recorder, bool tick)
{
	const struct capture_info *info = &recorder->info;

	if (!tick || recorder->latest_time < recorder->forgot_at + FORGETTING_INTERVAL)
		return 0;

	uint64_t start = recorder->trigger.is_indicator
				 ? before_any_indicated_span(recorder->forgot_at)
				 : recorder->forgot_at;
	/* Modelled clocks differ between threads. */
	uint64_t of_samples =
		info->sample_period && !info->modelled_time
			? max_u64(reach(recorder, start, true), recorder->samples.overwritten_until)
			: 0;
	/* How far a trace reaches is not known until it is copied. */
	uint64_t of_all = capture_has_only_samples(info) ? of_samples : 0;

	recorder->forgot_at = recorder->latest_time;
	timed_calls_forget(&recorder->trigger.timed, of_all);
	deferred_code_forget(&recorder->deferred, of_all);
	return sample_ring_forget(err, &recorder->samples, of_samples) < 0
		       ? -1
		       : history_forget(err, &recorder->history, of_all);
}

/* The samples begin no earlier than the known context switches, without which they could not be
 * placed. */
static int copy_samples(struct error *err, struct recorder *recorder, struct snapshot *snapshot)
{
	const struct sample_ring *ring = &recorder->samples;
	uint64_t start = incidents_start(&recorder->incidents, &snapshot->hit) ?: snapshot->time;
	uint64_t from = reach(recorder, start, !snapshot->is_last);

	if (!recorder->info.sample_period) {
		snapshot->samples.packed = recorder->hit_stack;
		recorder->hit_stack = (struct buffer){ 0 };
		return 0;
	}
	return sample_ring_copy(err, ring,
				max_u64(from, history_common_horizon(&recorder->history)),
				snapshot->time, &snapshot->samples);
}

/* Where no samples are taken, the wake-ups reach as far back as the trace. */
static int copy_wakeups(struct error *err, const struct recorder *recorder,
			struct snapshot *snapshot)
{
	if (recorder->info.sample_period)
		return 0;

	int result = sample_ring_copy(err, &recorder->samples, snapshot_first_time(snapshot),
				      snapshot->time, &snapshot->samples);

	snapshot->samples.from = 0;
	return result;
}

/* A partial baseline is dropped if the snapshot needs trace from before it. Such a snapshot has
 * ordinary calls of its own. */
static void keep_or_drop_baseline(struct recorder *recorder, const struct snapshot *snapshot)
{
	struct snapshot *baseline = &recorder->baseline;

	if (!recorder->hits || !baseline->left_out.count || recorder->partial_baseline.time)
		return;

	struct partial_baseline partial = { baseline->time,
					    baseline->copies.items[0].trace.stream };

	if (snapshot_reaches_behind(snapshot, &recorder->info.tsc, &recorder->history, partial))
		snapshot_free(baseline);
	else
		recorder->partial_baseline = partial;
}

static uint64_t longest_pause_in_call(const struct recorder *recorder,
				      const struct capture_trigger *call)
{
	uint64_t longest = 0;

	ARRAY_EACH(pause, &recorder->pauses) {
		bool is_of_other_thread = pause->is_of_one_ring && pause->cpu == UNKNOWN_ID &&
					  pause->tid != call->tid;

		if (call->entry_time && !is_of_other_thread && pause->from < call->time &&
		    pause->to > call->entry_time)
			longest = max_u64(longest, pause->to - pause->from);
	}
	return longest;
}

static int store_code_that_ran(struct error *err, struct recorder *recorder,
			       struct snapshot *snapshot)
{
	const struct capture_trigger *hit = &snapshot->hit.trigger;

	if (recorder_store_image_at(err, recorder, hit->pid, hit->address) < 0)
		return -1;
	if (!recorder->info.is_cpu_wide)
		return 0;
	if (snapshot_store_code(err, snapshot, &recorder->deferred) < 0)
		return -1;
	return recorder->engine->operations->save_code(err, recorder->engine);
}

static int take(struct error *err, struct recorder *recorder, struct hit hit, bool is_last,
		struct snapshot *ret)
{
	struct engine *engine = recorder->engine;

	*ret = (struct snapshot){ .hit = hit, .is_last = is_last };
	if (engine->operations->copy_rings(err, engine, ret) < 0 ||
	    copy_samples(err, recorder, ret) < 0)
		return -1;
	keep_or_drop_baseline(recorder, ret);
	ret->paused_in_call = longest_pause_in_call(recorder, &hit.trigger);
	if (snapshot_trim(err, ret, &recorder->info.tsc, &recorder->history,
			  recorder->partial_baseline) < 0 ||
	    copy_wakeups(err, recorder, ret) < 0 ||
	    timed_calls_copy(err, &recorder->trigger.timed, snapshot_first_time(ret), &ret->calls) <
		    0 ||
	    recorder_read_jit_names(err, recorder, ret->time) < 0)
		return -1;
	ret->last_sequence = recorder->sequence;
	if (history_collect(err, &recorder->history, snapshot_first_time(ret),
			    recorder->written_sequence, &ret->sideband) < 0)
		return -1;
	return store_code_that_ran(err, recorder, ret);
}

static int add_item(struct error *err, struct write_batch *batch, struct capture_item item)
{
	return write_batch_add(err, batch, (struct batch_item){ .item = item });
}

/* The pauses for earlier snapshots are holes in this one. */
static int pack_pauses(struct error *err, struct recorder *recorder,
		       const struct snapshot *snapshot, struct write_batch *batch)
{
	uint64_t since = max_u64(snapshot_first_time(snapshot), recorder->pauses_written_until);

	ARRAY_EACH(pause, &recorder->pauses) {
		if (pause->to > since && pause->to <= snapshot->time &&
		    add_item(err, batch, (struct capture_item){ CAPTURE_PAUSE, .pause = *pause }) <
			    0)
			return -1;
	}
	ARRAY_EACH(pause, &snapshot->left_out) {
		if (add_item(err, batch, (struct capture_item){ CAPTURE_PAUSE, .pause = *pause }) <
		    0)
			return -1;
	}
	recorder->pauses_written_until = snapshot->time;
	return 0;
}

/* Snapshots may overlap, and the recording has each sample once. */
static int drop_written_samples(struct error *err, struct recorder *recorder,
				struct snapshot *snapshot)
{
	struct record_list *opening = &snapshot->samples.opening_switches;

	sample_copy_drop_until(&snapshot->samples, recorder->written_samples);
	if (snapshot->samples.from <= recorder->written_samples.time) {
		snapshot->samples.opening_stacks.size = 0;
		record_list_clear(opening);
	}
	recorder->written_samples = snapshot->samples.end;
	ARRAY_EACH(listed, &opening->records) {
		struct sideband_record record = record_list_get(opening, listed);

		if (record_list_add(err, &snapshot->sideband, &record, UINT64_MAX) < 0)
			return -1;
	}
	return 0;
}

static int pack_hits(struct error *err, struct recorder *recorder, struct snapshot *snapshot,
		     struct write_batch *batch)
{
	struct capture_item item = { CAPTURE_TRIGGER, .trigger = snapshot->hit.trigger };

	if (add_item(err, batch, item) < 0 ||
	    incidents_hand_over(err, &recorder->incidents, snapshot) < 0)
		return -1;
	ARRAY_EACH(other, &snapshot->other_hits) {
		item.type = other->incident == snapshot->hit.incident ? CAPTURE_TRIGGER
								      : CAPTURE_BYSTANDER;
		item.trigger = other->trigger;
		if (add_item(err, batch, item) < 0)
			return -1;
	}
	recorder->hits_written +=
		trigger_is_hit(snapshot->hit.trigger.cause) + snapshot->other_hits.count;
	recorder_note_outcome(recorder);
	return 0;
}

static int write_snapshot(struct error *err, struct recorder *recorder, struct snapshot *snapshot)
{
	AUTO(write_batch_free) struct write_batch batch = { 0 };
	bool is_baseline = !snapshot->hit.trigger.cause;
	uint32_t number = is_baseline ? 0 : ++recorder->snapshots_written;
	struct capture_item start = { CAPTURE_SNAPSHOT, .snapshot = { number, snapshot->time } };
	struct capture_item end = { CAPTURE_ROUND, .round_time = UINT64_MAX };

	if (drop_written_samples(err, recorder, snapshot) < 0 ||
	    recorder_pack_sideband(err, recorder, &snapshot->sideband, &batch) < 0 ||
	    pack_pauses(err, recorder, snapshot, &batch) < 0 || add_item(err, &batch, start) < 0 ||
	    (!is_baseline && pack_hits(err, recorder, snapshot, &batch) < 0) ||
	    timed_calls_pack(err, &snapshot->calls, &recorder->trigger.written_calls, &batch) < 0 ||
	    recorder_pack_samples(err, recorder, &snapshot->samples, &batch) < 0 ||
	    recorder_pack_histogram(err, recorder, &batch) < 0 ||
	    write_batch_join(err, &batch, &snapshot->rings) < 0 || add_item(err, &batch, end) < 0)
		return -1;
	recorder->written_sequence = snapshot->last_sequence;
	snapshot_report(snapshot, recorder_trigger_name(recorder), number,
			recorder->info.modelled_time);
	snapshot_free(snapshot);
	return writer_submit(err, recorder->writer, &batch);
}

/* A baseline without trace adds nothing to a snapshot whose samples reach back to it. */
static int write_baseline(struct error *err, struct recorder *recorder, const struct snapshot *next)
{
	struct snapshot *baseline = &recorder->baseline;

	if (next && next->samples.from && next->samples.from <= baseline->time &&
	    !baseline->rings.items.count)
		snapshot_free(baseline);
	return baseline->time ? write_snapshot(err, recorder, baseline) : 0;
}

static int keep(struct error *err, struct recorder *recorder, struct snapshot *taken)
{
	AUTO(snapshot_free) struct snapshot snapshot = *taken;

	*taken = (struct snapshot){ 0 };
	snapshot_free(&recorder->fault);
	if (!recorder->hits) {
		/* An older baseline could no longer be written in order. */
		snapshot_free(&recorder->baseline);
		recorder->next_baseline = 0;
	}
	if (!recorder->settings->keep_slowest || !recorder->hits)
		return write_baseline(err, recorder, &snapshot) < 0
			       ? -1
			       : write_snapshot(err, recorder, &snapshot);
	return held_snapshots_add(err, &recorder->held, &snapshot, recorder->latest_time);
}

static int take_and_keep(struct error *err, struct recorder *recorder, struct hit hit, bool is_last)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };

	return take(err, recorder, hit, is_last, &snapshot) < 0 ? -1
								: keep(err, recorder, &snapshot);
}

int recorder_hold_fault(struct error *err, struct recorder *recorder, struct capture_trigger fault,
			uint32_t cpu)
{
	if (!recorder->mode->rings_overwrite || recorder->done ||
	    (recorder->fatal_faults >= CHILD_CRASH_LIMIT &&
	     !id_list_has(&recorder->pids, fault.pid)))
		return 0;
	snapshot_free(&recorder->fault);
	return take(err, recorder, (struct hit){ fault, cpu, .entry_cpu = UNKNOWN_ID }, false,
		    &recorder->fault);
}

int recorder_keep_fault(struct error *err, struct recorder *recorder, struct capture_trigger fault)
{
	const struct capture_trigger *held = &recorder->fault.hit.trigger;

	if (!held->cause || held->tid != fault.tid || held->time != fault.time)
		return 0;
	recorder->fatal_faults++;
	return keep(err, recorder, &recorder->fault);
}

static bool may_be_in_a_snapshot(const void *context, uint64_t time)
{
	const struct recorder *recorder = context;

	return time + SPARE_SPAN_AGE > recorder->latest_time ||
	       held_snapshots_cover(&recorder->held, time);
}

/* If spans come too fast to be kept, raises the threshold, so that those that could not be among
 * the slowest are not reported at all. */
static void bound_spare_spans(struct recorder *recorder)
{
	uint64_t places = recorder->settings->keep_slowest;
	uint64_t dropped = incidents_thin_out(&recorder->incidents, may_be_in_a_snapshot, recorder);

	if (dropped && places)
		tracker_raise_threshold(
			recorder->trigger.tracker,
			min_u64(dropped, held_snapshots_bar(&recorder->held, places)));
}

/* Returns 1 if the hit is to have a snapshot of its own, 0 if not, or -1. */
static int find_place(struct error *err, struct recorder *recorder, const struct hit *hit)
{
	uint64_t places = recorder->settings->keep_slowest;

	if (recorder->last_hit_due)
		return 0;
	if (!places || hit->trigger.cause != TRIGGER_SLOW_CALL)
		return 1;
	return held_snapshots_make_room(err, &recorder->held, places, hit, &recorder->incidents);
}

static int take_at_hit(struct error *err, struct recorder *recorder, struct hit hit)
{
	bool is_last =
		!recorder->last_hit_due && recorder->hits == recorder->settings->max_snapshots;
	int has_place = find_place(err, recorder, &hit);

	if (has_place < 0)
		return -1;
	bound_spare_spans(recorder);
	if (has_place && is_last && hit.incident) {
		recorder->last_hit = hit;
		recorder->last_hit_due = clock_ns(CLOCK_MONOTONIC) + INCIDENT_WAIT;
		return 0;
	}
	recorder->done = is_last;
	if (has_place)
		return take_and_keep(err, recorder, hit, is_last);
	return recorder_store_image_at(err, recorder, hit.trigger.pid, hit.trigger.address) < 0
		       ? -1
		       : incidents_add_spare(err, &recorder->incidents, &hit);
}

static int take_last(struct error *err, struct recorder *recorder)
{
	if (!recorder->last_hit_due)
		return 0;
	recorder->last_hit_due = 0;
	recorder->done = true;
	return take_and_keep(err, recorder, recorder->last_hit, true);
}

/* The last snapshot can wait for its incident only if it has just samples: a ring of a fixed size
 * is being overwritten meanwhile. */
static int settle_hits(struct error *err, struct recorder *recorder)
{
	bool can_wait = capture_has_only_samples(&recorder->info) && !recorder->samples.size_limit;

	return can_wait ? 0 : take_last(err, recorder);
}

static int service(struct error *err, struct recorder *recorder, bool tick)
{
	const struct capture_trigger *last = &recorder->last_hit.trigger;
	struct engine *engine = recorder->engine;

	if (!recorder->last_hit_due)
		return forget_the_past(err, recorder, tick);
	if (last->cause == TRIGGER_SLOW_CALL &&
	    clock_ns(CLOCK_MONOTONIC) < recorder->last_hit_due &&
	    tracker_awaits_slow_span(recorder->trigger.tracker, last->time))
		return 0;
	/* A span may have ended since the engine last read its reports. */
	return engine->operations->service(err, engine, false) < 0 ? -1 : take_last(err, recorder);
}

static struct hit on_no_cpu(struct capture_trigger trigger)
{
	return (struct hit){ trigger, UNKNOWN_ID, .entry_cpu = UNKNOWN_ID };
}

static int note_ordinary_call(struct error *err, struct recorder *recorder, uint32_t tid,
			      uint32_t cpu)
{
	recorder->ordinary_calls++;
	if (recorder->hits || recorder->ordinary_calls < recorder->next_baseline)
		return 0;
	recorder->next_baseline = recorder->ordinary_calls * BASELINE_GROWTH;
	snapshot_free(&recorder->baseline);
	return take(err, recorder, (struct hit){ { .tid = tid }, cpu, .entry_cpu = UNKNOWN_ID },
		    false, &recorder->baseline);
}

int recorder_pause(struct error *err, struct recorder *recorder, struct capture_pause pause)
{
	if (recorder->pauses.count == PAUSE_LIMIT)
		ARRAY_REMOVE(&recorder->pauses, 0, PAUSE_LIMIT / 2);
	return ARRAY_PUSH(err, &recorder->pauses, pause);
}

static int take_on_request(struct error *err, struct recorder *recorder,
			   struct capture_trigger request)
{
	if (writer_is_overloaded(recorder->writer)) {
		ledger_lose_between(LOSS_SNAPSHOTS, 1, request.time, request.time);
		notice("no snapshot was taken, because the earlier ones are still waiting to be read");
		return 0;
	}
	return take_and_keep(err, recorder, on_no_cpu(request), false);
}

/* Writes the held snapshots one at a time, since each is many times larger once it is
 * decompressed. */
static int write_held(struct error *err, struct recorder *recorder)
{
	for (;;) {
		AUTO(snapshot_free) struct snapshot snapshot = { 0 };
		int found = held_snapshots_next(err, &recorder->held, &snapshot);

		if (found < 0 || write_baseline(err, recorder, found ? &snapshot : NULL) < 0)
			return -1;
		if (!found)
			return 0;
		if (writer_catch_up(err, recorder->writer) < 0 ||
		    write_snapshot(err, recorder, &snapshot) < 0)
			return -1;
	}
}

static int end_snapshots(struct error *err, struct recorder *recorder,
			 struct capture_trigger ending)
{
	if (take_last(err, recorder) < 0)
		return -1;

	bool is_due = !recorder->done && (!recorder->hits || ending.cause == TRIGGER_CRASH);

	if (is_due && take_and_keep(err, recorder, on_no_cpu(ending), true) < 0)
		return -1;
	return recorder_stop_engine(err, recorder) < 0 ? -1 : write_held(err, recorder);
}

const struct recording_mode snapshot_mode = {
	.rings_overwrite = true,
	.instead_of_hit = "; the final snapshot is taken instead",
	.sideband = keep_sideband,
	.hit = take_at_hit,
	.settle = settle_hits,
	.ordinary_call = note_ordinary_call,
	.request = take_on_request,
	.service = service,
	.finish = end_snapshots,
};
