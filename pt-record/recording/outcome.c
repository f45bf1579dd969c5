#include "pt-record/recording/outcome.h"

#include <inttypes.h>

#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/system/clock.h"

#define QUIET_SECONDS 3
#define KEY_ADVICE \
	"its spans end on another thread, or overlap; pair their ends by an argument with --key N"
#define IRREGULAR_REASON \
	"on their connections requests and replies do not take turns, as with pipelining, HTTP/2, replication or a reply that is sent slowly; --trigger @busy sees what blocks such a server"
#define UNANSWERED_REASON \
	"their connections were closed with no reply, when they were slow already; --stuck-after catches those"
#define HELD_REASON \
	"the server held their replies back while it had time, as in a long poll; time such a wait with --trigger, --until and --key"

/* Whether spans need --key. Ends with no start may only be those of spans that began before we
 * attached. But if there are also starts with no end, the two are the same spans. */
static bool lacks_key(const struct recorder *recorder, const struct span_totals *totals)
{
	return !recorder->settings->has_key && totals->stray_ends &&
	       totals->untimed + totals->untimed_quick;
}

void recorder_advise(struct recorder *recorder)
{
	struct trigger_state *state = &recorder->trigger;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct span_census census;

	if ((state->subject != SUBJECT_REQUESTS && !recorder->settings->until) ||
	    state->has_advised || now < state->next_advice)
		return;
	state->next_advice = now + NS_PER_SECOND;
	tracker_count(state->tracker, &census);

	const struct span_totals *totals = &census.counts.totals;

	state->has_advised = true;
	if (lacks_key(recorder, totals))
		notice("%s is not timed rightly: " KEY_ADVICE, recorder_trigger_name(recorder));
	else if (totals->irregular > totals->timed)
		notice("most requests are not being timed, because " IRREGULAR_REASON);
	else if (recorder->settings->ports.count && !totals->started &&
		 ++state->quiet_looks > QUIET_SECONDS)
		notice("no request to that --port has been answered so far");
	else if (totals->unanswered)
		notice("some requests take no snapshot, because " UNANSWERED_REASON);
	else if (totals->held)
		notice("some slow replies take no snapshot, because " HELD_REASON);
	else
		state->has_advised = false;
}

static void report_silent_subject(const struct recorder *recorder, const struct span_totals *totals)
{
	bool is_of_requests = recorder->trigger.subject == SUBJECT_REQUESTS;
	const char *instead = recorder->mode->instead_of_hit;

	if (totals->timed)
		notice("the trigger never fired: the slowest of %" PRIu64
		       " %s that were timed took %s%s",
		       totals->timed, is_of_requests ? "requests" : "busy stretches",
		       format_duration(totals->longest).text, instead);
	else if (is_of_requests)
		notice("the trigger never fired: no request%s was timed (--trigger @busy needs no sockets)%s",
		       recorder->settings->ports.count ? " to that --port" : "", instead);
	else
		notice("the trigger never fired: no thread left an idle wait and came back to one%s",
		       instead);
}

static void report_silent_trigger(const struct recorder *recorder, const struct span_census *census)
{
	const struct span_totals *totals = &census->counts.totals;
	const struct target *target = recorder->target, *until = target->until;
	const struct target *missing = !target->was_mapped	     ? target
				       : until && !until->was_mapped ? until
								     : NULL;
	const char *name = recorder_trigger_name(recorder);
	const char *instead = recorder->mode->instead_of_hit;
	bool saw_all = !census->has_blind_spots && !totals->lost && !totals->without_room;

	if (missing)
		notice("the trigger never fired: no code that was loaded has %s%s%s", missing->name,
		       target_remedy(missing), instead);
	else if (totals->timed)
		notice("the trigger never fired: the slowest of %" PRIu64
		       " calls of %s %stook %s%s",
		       totals->timed, name,
		       saw_all && !totals->untimed && !census->running_late ? ""
									    : "that were timed ",
		       format_duration(totals->longest).text, instead);
	else if (totals->started && until && saw_all && !totals->stray_ends)
		notice("the trigger never fired: %s was not reached after %s%s", until->name, name,
		       instead);
	else if (totals->started)
		notice("the trigger never fired: no call of %s was seen to end%s", name, instead);
	else
		notice("the trigger never fired: %s was not reached%s%s", name,
		       saw_all ? "" : " where it was watched", instead);
}

static void report_untimed(const struct recorder *recorder, const struct span_census *census,
			   enum fact_kind loss, uint64_t count, const char *reason)
{
	ledger_lose_in_all(loss, count);
	if (count)
		notice("%" PRIu64 " of %" PRIu64 " %s%s could not be timed, because %s", count,
		       census->counts.totals.timed + census_untimed(census) + census->running,
		       recorder->target ? "calls of " : "spans of ",
		       recorder_trigger_name(recorder), reason);
}

static void report_calls(const struct recorder *recorder, const struct span_census *census)
{
	const struct span_totals *totals = &census->counts.totals;

	report_untimed(recorder, census, LOSS_REQUESTS_IRREGULAR, totals->irregular,
		       IRREGULAR_REASON);
	report_untimed(recorder, census, LOSS_REQUESTS_HELD, totals->held, HELD_REASON);
	report_untimed(recorder, census, LOSS_REQUESTS_UNANSWERED, totals->unanswered,
		       UNANSWERED_REASON);
	if (totals->late_sends) {
		ledger_lose(LOSS_LATE_SENDS, totals->late_sends);
		notice("%" PRIu64
		       " time%s, %s; to time a whole reply, name the handler with --trigger FUNCTION",
		       totals->late_sends, totals->late_sends == 1 ? "" : "s",
		       loss_description(LOSS_LATE_SENDS));
	}
	if (lacks_key(recorder, totals)) {
		report_untimed(recorder, census, LOSS_SPANS_CROSSED,
			       totals->untimed + totals->untimed_quick, KEY_ADVICE);
	} else if (recorder->settings->until) {
		report_untimed(recorder, census, LOSS_SPANS_NO_UNTIL,
			       totals->untimed + totals->untimed_quick,
			       recorder->settings->has_key
				       ? "--until was not reached with their keys"
				       : "--until was not reached");
	} else {
		report_untimed(
			recorder, census, LOSS_SPANS_END_UNSEEN, totals->untimed,
			"they ended where no probe was, such as a new caller or a longjmp; they may have been slow");
		report_untimed(recorder, census, LOSS_SPANS_END_UNSEEN_QUICK, totals->untimed_quick,
			       "they ended where no probe was; none of them was slow");
	}
	report_untimed(recorder, census, LOSS_SPANS_PROBE_HITS, totals->lost,
		       "their breakpoints' hits came faster than they could be read");
	report_untimed(recorder, census, LOSS_SPANS_NO_ROOM, totals->without_room,
		       "too many were running at once");
	/* Calls that were running when the last snapshot ended the recording are not a loss. */
	report_untimed(recorder, census, LOSS_SPANS_STILL_OPEN,
		       recorder->done ? 0 : census->running_late,
		       "they had not ended when the recording did, though they were slow by then");
}

static void report_trigger(const struct recorder *recorder, const struct span_census *census)
{
	const struct span_totals *totals = &census->counts.totals;
	bool times_calls = settings_time_calls(recorder->settings);
	uint64_t unrecorded =
		recorder->unrecorded_hits +
		(recorder->done ? 0 : totals->unreported + (times_calls ? 0 : totals->lost));

	if (times_calls)
		report_calls(recorder, census);
	ledger_lose_in_all(LOSS_HITS, unrecorded);
	ledger_lose(LOSS_TRIGGER_SITES, census->has_blind_spots);
	if (recorder->trigger.lacks_arguments)
		notice("some of --show-arg's values could not be read in time, or at all, and are left out");
	if (unrecorded)
		notice("%" PRIu64
		       " more hits were not recorded: they came too fast, or after --max-snapshots",
		       unrecorded);
	if (recorder->done && recorder->hits > 1)
		notice("stopped after %" PRIu64 " hits; --max-snapshots sets the limit",
		       recorder->hits);
}

static void report_losses(const struct recorder *recorder)
{
	if (recorder->engine->operations->report_losses)
		recorder->engine->operations->report_losses(recorder->engine);
	if (recorder->child_crashes > CHILD_CRASH_LIMIT)
		notice("only the first %d of %" PRIu64 " crashes of children were recorded",
		       CHILD_CRASH_LIMIT, recorder->child_crashes);
	ledger_lose_in_all(LOSS_SIDEBAND, recorder->lost_records);
	if (recorder->lost_records)
		notice("%" PRIu64 " sideband records were lost, so some trace may not decode",
		       recorder->lost_records);
}

int recorder_pack_histogram(struct error *err, const struct recorder *recorder,
			    struct write_batch *batch)
{
	struct buffer buckets = { 0 };
	struct span_census census;

	if (!recorder->trigger.tracker || !settings_time_calls(recorder->settings))
		return 0;
	tracker_count(recorder->trigger.tracker, &census);

	const struct span_totals *totals = &census.counts.totals;
	struct capture_item item = { CAPTURE_HISTOGRAM,
				     .histogram = { recorder->latest_time, totals->shortest,
						    totals->longest, census_untimed(&census),
						    .probe_cost = census.probe_cost } };

	for (uint64_t i = 0; i < BUCKET_COUNT; i++) {
		struct capture_bucket bucket = { bucket_start(i), bucket_start(i + 1) - 1,
						 census.counts.buckets[i] };

		if (bucket.count)
			buffer_append(&buckets, &bucket, sizeof(bucket));
	}
	return buckets.size ? write_batch_add_bytes(err, batch, item, &buckets)
			    : buffer_check(err, &buckets);
}

static int write_last_histogram(struct error *err, struct recorder *recorder)
{
	AUTO(write_batch_free) struct write_batch batch = { 0 };

	if (recorder_pack_histogram(err, recorder, &batch) < 0)
		return -1;
	return batch.items.count ? writer_submit(err, recorder->writer, &batch) : 0;
}

/* Under a flood of slow spans, the kernel stops reporting the least slow. The histogram still
 * counts them, and only its bucket at the threshold is in doubt. */
static uint64_t count_hits(const struct recorder *recorder, const struct span_census *census)
{
	const struct span_totals *totals = &census->counts.totals;
	uint64_t surely_slow = 0;

	if (!settings_time_calls(recorder->settings))
		return recorder->hits_heard + totals->unreported + totals->lost;
	for (uint64_t i = 0; i < BUCKET_COUNT; i++) {
		if (bucket_start(i) >= settings_threshold(recorder->settings))
			surely_slow += census->counts.buckets[i];
	}
	return max_u64(recorder->hits_heard + totals->unreported, surely_slow);
}

void recorder_note_outcome(const struct recorder *recorder)
{
	const struct target *target = recorder->target;
	struct span_census census;

	if (!recorder->trigger.tracker)
		return;
	tracker_count(recorder->trigger.tracker, &census);
	ledger_set(FACT_HITS, count_hits(recorder, &census));
	ledger_set(FACT_HITS_KEPT, recorder->hits_written);
	ledger_set(FACT_TRIGGER_NOT_LOADED, target && !target->was_mapped);
	ledger_set(FACT_UNTIL_NOT_LOADED, target && target->until && !target->until->was_mapped);
	if (!settings_time_calls(recorder->settings))
		return;
	ledger_set(FACT_SPANS_BEGUN, census.counts.totals.started);
	ledger_set(FACT_SPANS_ENDED, census.counts.totals.timed);
}

static enum recording_ending ending_of(const struct recorder *recorder, enum trigger_cause cause)
{
	if (recorder->engine->has_failed)
		return ENDING_FAILURE;
	if (recorder->done)
		return ENDING_LAST_SNAPSHOT;
	switch (cause) {
	case TRIGGER_DURATION:
		return ENDING_DURATION;
	case TRIGGER_EXIT:
		return ENDING_EXIT;
	case TRIGGER_CRASH:
		return ENDING_CRASH;
	default:
		return ENDING_REQUEST;
	}
}

int recorder_finish(struct error *err, struct recorder *recorder, struct capture_trigger ending)
{
	struct span_census census = { 0 };

	if (recorder->trigger.tracker)
		tracker_count(recorder->trigger.tracker, &census);
	if (recorder->target && !recorder->hits)
		report_silent_trigger(recorder, &census);
	else if (recorder->trigger.tracker && !recorder->hits)
		report_silent_subject(recorder, &census.counts.totals);
	if (recorder->mode->finish(err, recorder, ending) < 0 ||
	    write_last_histogram(err, recorder) < 0)
		return -1;
	report_losses(recorder);
	if (recorder->trigger.tracker)
		report_trigger(recorder, &census);
	recorder_note_outcome(recorder);
	ledger_set(FACT_ENDING, ending_of(recorder, ending.cause));
	return 0;
}
