#include "pt-record/perf/trigger_hits.h"

#include <inttypes.h>

#include "common/util/notice.h"

/* At this rate, the 40 us that two traps take in a virtual machine are a tenth of a core. */
#define HOT_CALLS_PER_SECOND 2500
/* Enough that a short burst does not count. */
#define CALLS_PER_RATE_CHECK 5000

static void check_call_rate(struct trigger_hits *hits, uint64_t time)
{
	struct call_rate *rate = &hits->rate;

	if (rate->has_warned || rate->calls++ % CALLS_PER_RATE_CHECK)
		return;

	uint64_t per_second = CALLS_PER_RATE_CHECK * NS_PER_SECOND / (time - rate->since + 1);

	rate->has_warned = rate->since && per_second >= HOT_CALLS_PER_SECOND;
	rate->since = time;
	if (rate->has_warned)
		notice("%s is called %" PRIu64
		       " times a second, and timing it costs two traps a call; to spare the program, let it time itself and call magic_trace_stop_indicator (--trigger .)",
		       hits->context->target->name, per_second);
}

static int trigger_reached(struct error *err, void *context, const struct call_event *event)
{
	struct trigger_hits *hits = context;

	if (hits->context->settings->slower_than) {
		check_call_rate(hits, event->time);
	} else if (event->time < hits->last_snapshot_end) {
		recorder_trigger_missed(hits->context->recorder);
		return 0;
	}
	return recorder_trigger_reached(err, hits->context->recorder, event);
}

static int trigger_returned(struct error *err, void *context, const struct call_event *event)
{
	const struct trigger_hits *hits = context;

	return recorder_trigger_returned(err, hits->context->recorder, event);
}

struct hit_listener trigger_hits_listener(struct trigger_hits *hits)
{
	return (struct hit_listener){ hits, trigger_reached, trigger_returned,
				      recorder_call_timer(hits->context->recorder) };
}
