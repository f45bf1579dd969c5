/* Which hits get a snapshot, and when each snapshot is written. The recording has them in order of
 * time, so that each needs only the sideband that is new. */
#include <inttypes.h>

#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/recording/engine.h"

enum {
	BASELINE_GROWTH = 8, /* it is retaken after 8, 64, 512... calls, when the program is warm */
	PAUSE_LIMIT = 4096,
	CHILD_CRASH_LIMIT = 10, /* a worker that crashes in a loop must not fill the disk */
};

static int take(struct error *err, struct recorder *recorder, struct hit hit, bool is_last,
		struct snapshot *ret)
{
	struct engine *engine = recorder->engine;

	*ret = (struct snapshot){ .hit = hit, .is_last = is_last };
	if (engine->operations->copy_rings(err, engine, ret) < 0 ||
	    snapshot_trim(err, ret, &recorder->info.tsc, &recorder->history) < 0 ||
	    jit_files_read(err, &recorder->jit_files, recorder->writer, ret->time) < 0)
		return -1;
	ret->last_sequence = recorder->sequence;
	return history_collect(err, &recorder->history, snapshot_first_time(ret),
			       recorder->written_sequence, &ret->sideband);
}

static int add_item(struct error *err, struct write_batch *batch, struct capture_item item)
{
	return write_batch_add(err, batch, (struct batch_item){ .item = item });
}

/* The pauses for earlier snapshots are holes in this one. */
static int pack_pauses(struct error *err, struct recorder *recorder,
		       const struct snapshot *snapshot, struct write_batch *batch)
{
	uint64_t first_time = snapshot_first_time(snapshot);
	size_t kept = 0;

	ARRAY_EACH(pause, &recorder->pauses) {
		if (pause->to > snapshot->time)
			recorder->pauses.items[kept++] = *pause;
		else if (pause->to > first_time &&
			 add_item(err, batch,
				  (struct capture_item){ CAPTURE_PAUSE, .pause = *pause }) < 0)
			return -1;
	}
	recorder->pauses.count = kept;
	return 0;
}

static int write_snapshot(struct error *err, struct recorder *recorder, struct snapshot *snapshot)
{
	AUTO(write_batch_free) struct write_batch batch = { 0 };
	bool is_baseline = !snapshot->hit.trigger.cause;
	uint32_t number = is_baseline ? 0 : ++recorder->snapshots_written;
	struct capture_item start = { CAPTURE_SNAPSHOT, .snapshot = { number, snapshot->time } };
	struct capture_item trigger = { CAPTURE_TRIGGER, .trigger = snapshot->hit.trigger };
	struct capture_item end = { CAPTURE_ROUND, .round_time = UINT64_MAX };

	if (recorder_pack_sideband(err, recorder, &snapshot->sideband, &batch) < 0 ||
	    pack_pauses(err, recorder, snapshot, &batch) < 0 || add_item(err, &batch, start) < 0 ||
	    (!is_baseline && add_item(err, &batch, trigger) < 0) ||
	    write_batch_join(err, &batch, &snapshot->rings) < 0 || add_item(err, &batch, end) < 0)
		return -1;
	recorder->written_sequence = snapshot->last_sequence;
	snapshot_report(snapshot, recorder_trigger_name(recorder), number,
			recorder->info.modelled_time);
	snapshot_free(snapshot);
	return writer_submit(err, recorder->writer, &batch);
}

static int write_baseline(struct error *err, struct recorder *recorder)
{
	return recorder->baseline.time ? write_snapshot(err, recorder, &recorder->baseline) : 0;
}

static int take_and_keep(struct error *err, struct recorder *recorder, struct hit hit, bool is_last)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };

	if (take(err, recorder, hit, is_last, &snapshot) < 0)
		return -1;
	if (!recorder->hits) {
		/* An older baseline could no longer be written in order. */
		snapshot_free(&recorder->baseline);
		recorder->next_baseline = 0;
	}
	if (!recorder->settings->keep_slowest || !recorder->hits)
		return write_baseline(err, recorder) < 0 ? -1
							 : write_snapshot(err, recorder, &snapshot);
	if (ARRAY_PUSH(err, &recorder->held, snapshot) < 0)
		return -1;
	snapshot = (struct snapshot){ 0 };
	return 0;
}

static uint64_t duration_of(const struct hit *hit)
{
	return hit->trigger.time - hit->trigger.entry_time;
}

/* False if the calls that are held are all slower than this one. */
static bool make_room(struct recorder *recorder, const struct hit *hit)
{
	struct snapshot *fastest = NULL;
	uint64_t count = 0;

	ARRAY_EACH(held, &recorder->held) {
		if (held->hit.trigger.cause != TRIGGER_SLOW_CALL)
			continue;
		count++;
		if (!fastest || duration_of(&held->hit) < duration_of(&fastest->hit))
			fastest = held;
	}
	if (!fastest || count < recorder->settings->keep_slowest)
		return true;
	if (duration_of(hit) <= duration_of(&fastest->hit))
		return false;
	snapshot_free(fastest);
	ARRAY_REMOVE(&recorder->held, (size_t)(fastest - recorder->held.items), 1);
	return true;
}

static int mark(struct error *err, struct recorder *recorder, struct capture_trigger trigger)
{
	return recorder_item(err, recorder,
			     (struct capture_item){ CAPTURE_TRIGGER, .trigger = trigger });
}

static int handle_hit(struct error *err, struct recorder *recorder, struct hit hit)
{
	const struct settings *settings = recorder->settings;

	if (recorder->hits == settings->max_snapshots ||
	    writer_backlog(recorder->writer) > WRITER_SNAPSHOT_BACKLOG) {
		recorder->unrecorded_hits++;
		return 0;
	}
	recorder->hits++;
	if (settings->full_execution)
		return mark(err, recorder, hit.trigger);
	recorder->done = recorder->hits == settings->max_snapshots;
	if (settings->keep_slowest && !make_room(recorder, &hit))
		return 0;
	return take_and_keep(err, recorder, hit, recorder->done);
}

static struct hit on_no_cpu(struct capture_trigger trigger)
{
	return (struct hit){ trigger, UNKNOWN_ID, UNKNOWN_ID };
}

static struct hit hit_at(enum trigger_cause cause, const struct call_event *event)
{
	return (struct hit){ { .cause = cause,
			       .pid = event->pid,
			       .tid = event->tid,
			       .time = event->time,
			       .address = event->address,
			       .arguments = { event->arguments[0], event->arguments[1] } },
			     event->cpu,
			     event->cpu };
}

int recorder_trigger_reached(struct error *err, struct recorder *recorder,
			     const struct call_event *event)
{
	if (recorder->done)
		return 0;
	if (recorder->settings->slower_than)
		return call_timer_enter(err, &recorder->timer, event);
	return handle_hit(err, recorder, hit_at(TRIGGER_HIT, event));
}

static int note_ordinary_call(struct error *err, struct recorder *recorder)
{
	recorder->ordinary_calls++;
	if (recorder->hits || recorder->settings->full_execution ||
	    recorder->ordinary_calls < recorder->next_baseline)
		return 0;
	recorder->next_baseline = recorder->ordinary_calls * BASELINE_GROWTH;
	snapshot_free(&recorder->baseline);
	return take(err, recorder, on_no_cpu((struct capture_trigger){ 0 }), false,
		    &recorder->baseline);
}

int recorder_trigger_returned(struct error *err, struct recorder *recorder,
			      const struct call_event *event)
{
	struct call_event entry;

	if (recorder->done || !call_timer_leave(&recorder->timer, event, &entry))
		return 0;
	if (event->time - entry.time < recorder->settings->slower_than)
		return note_ordinary_call(err, recorder);

	struct hit hit = hit_at(TRIGGER_SLOW_CALL, &entry);

	hit.trigger.entry_time = entry.time;
	hit.trigger.time = event->time;
	hit.cpu = event->cpu;
	return handle_hit(err, recorder, hit);
}

int recorder_pause(struct error *err, struct recorder *recorder, struct capture_pause pause)
{
	if (recorder->pauses.count == PAUSE_LIMIT)
		ARRAY_REMOVE(&recorder->pauses, 0, 1);
	return ARRAY_PUSH(err, &recorder->pauses, pause);
}

int recorder_request(struct error *err, struct recorder *recorder, struct capture_trigger request)
{
	if (recorder->settings->full_execution)
		return mark(err, recorder, request);
	if (writer_backlog(recorder->writer) > WRITER_SNAPSHOT_BACKLOG) {
		notice("no snapshot was taken, because the earlier ones are still waiting to be read");
		return 0;
	}
	return take_and_keep(err, recorder, on_no_cpu(request), false);
}

void recorder_report_crash(const struct capture_trigger *crash)
{
	notice("process %u was ended by signal %u (%s)", crash->pid, crash->signal,
	       strsignal((int)crash->signal));
}

int recorder_child_crashed(struct error *err, struct recorder *recorder,
			   struct capture_trigger crash)
{
	if (recorder->done || ++recorder->child_crashes > CHILD_CRASH_LIMIT)
		return 0;
	recorder_report_crash(&crash);
	return recorder_request(err, recorder, crash);
}

static void report_silent_trigger(const struct recorder *recorder)
{
	const char *name = recorder_trigger_name(recorder);
	const char *instead =
		recorder->settings->full_execution ? "" : "; the final snapshot is taken instead";

	if (!recorder->target->was_mapped)
		notice("the trigger never fired: no code that was loaded has %s%s", name, instead);
	else if (recorder->timer.timed)
		notice("the trigger never fired: the slowest of %" PRIu64 " calls of %s took %s%s",
		       recorder->timer.timed, name, format_duration(recorder->timer.slowest).text,
		       instead);
	else
		notice("the trigger never fired: %s %s%s", name,
		       call_timer_untimed(&recorder->timer) ? "never returned" : "was not reached",
		       instead);
}

static void report_totals(const struct recorder *recorder)
{
	uint64_t untimed = call_timer_untimed(&recorder->timer);

	if (untimed)
		notice("%" PRIu64 " of %" PRIu64
		       " calls of %s could not be timed, because no return was seen",
		       untimed, untimed + recorder->timer.timed, recorder_trigger_name(recorder));
	if (recorder->unrecorded_hits)
		notice("%" PRIu64
		       " more hits were not recorded: they came too fast, or after --max-snapshots",
		       recorder->unrecorded_hits);
	if (recorder->child_crashes > CHILD_CRASH_LIMIT)
		notice("only the first %d of %" PRIu64 " crashes of children were recorded",
		       CHILD_CRASH_LIMIT, recorder->child_crashes);
	if (recorder->done && recorder->hits > 1)
		notice("stopped after %" PRIu64 " hits; --max-snapshots sets the limit",
		       recorder->hits);
	if (recorder->lost_records)
		notice("%" PRIu64 " sideband records were lost, so some trace may not decode",
		       recorder->lost_records);
}

static int end_full_trace(struct error *err, struct recorder *recorder,
			  struct capture_trigger ending)
{
	if (mark(err, recorder, ending) < 0 ||
	    jit_files_read(err, &recorder->jit_files, recorder->writer, ending.time) < 0 ||
	    recorder->engine->operations->finish(err, recorder->engine) < 0)
		return -1;
	return recorder_item(err, recorder,
			     (struct capture_item){ CAPTURE_ROUND, .round_time = UINT64_MAX });
}

static int end_snapshots(struct error *err, struct recorder *recorder,
			 struct capture_trigger ending)
{
	bool is_due = !recorder->done && (!recorder->hits || ending.cause == TRIGGER_CRASH);

	if (is_due && take_and_keep(err, recorder, on_no_cpu(ending), true) < 0)
		return -1;
	if (recorder->engine->operations->finish(err, recorder->engine) < 0 ||
	    write_baseline(err, recorder) < 0)
		return -1;
	ARRAY_EACH(held, &recorder->held) {
		if (write_snapshot(err, recorder, held) < 0)
			return -1;
	}
	return 0;
}

int recorder_finish(struct error *err, struct recorder *recorder, struct capture_trigger ending)
{
	if (recorder->target && !recorder->hits)
		report_silent_trigger(recorder);
	if ((recorder->settings->full_execution ? end_full_trace(err, recorder, ending)
						: end_snapshots(err, recorder, ending)) < 0)
		return -1;
	report_totals(recorder);
	return 0;
}
