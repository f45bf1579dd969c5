/* Turns what the trigger saw into hits, and tells the user how it went. */
#include <inttypes.h>

#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/recording/recorder.h"

/* A worker that crashes in a loop must not fill the disk. */
#define CHILD_CRASH_LIMIT 10

static int handle_hit(struct error *err, struct recorder *recorder, struct hit hit)
{
	if (recorder->hits == recorder->settings->max_snapshots ||
	    writer_backlog(recorder->writer) > WRITER_SNAPSHOT_BACKLOG) {
		recorder->unrecorded_hits++;
		return 0;
	}
	recorder->hits++;
	return recorder->mode->hit(err, recorder, hit);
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

int recorder_trigger_returned(struct error *err, struct recorder *recorder,
			      const struct call_event *event)
{
	struct call_event entry;

	if (recorder->done || !call_timer_leave(&recorder->timer, event, &entry))
		return 0;
	if (event->time - entry.time < recorder->settings->slower_than)
		return recorder->mode->ordinary_call ? recorder->mode->ordinary_call(err, recorder)
						     : 0;

	struct hit hit = hit_at(TRIGGER_SLOW_CALL, &entry);

	hit.trigger.entry_time = entry.time;
	hit.trigger.time = event->time;
	hit.cpu = event->cpu;
	return handle_hit(err, recorder, hit);
}

void recorder_trigger_missed(struct recorder *recorder)
{
	recorder->unrecorded_hits += !recorder->done;
}

struct call_timer *recorder_call_timer(struct recorder *recorder)
{
	return recorder->settings->slower_than ? &recorder->timer : NULL;
}

bool recorder_is_done(const struct recorder *recorder)
{
	return recorder->done;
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
	return recorder->mode->request(err, recorder, crash);
}

static void report_silent_trigger(const struct recorder *recorder)
{
	const char *name = recorder_trigger_name(recorder);
	const char *instead = recorder->mode->instead_of_hit;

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

int recorder_finish(struct error *err, struct recorder *recorder, struct capture_trigger ending)
{
	if (recorder->target && !recorder->hits)
		report_silent_trigger(recorder);
	if (recorder->mode->finish(err, recorder, ending) < 0)
		return -1;
	if (recorder->engine->operations->report_losses)
		recorder->engine->operations->report_losses(recorder->engine);
	report_totals(recorder);
	return 0;
}
