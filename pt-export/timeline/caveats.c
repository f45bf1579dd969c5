#include "pt-export/timeline/caveats.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/util/units.h"
#include "pt-export/timeline/event_counts.h"

const char *time_caveat(uint32_t source_flags)
{
	if (source_flags & SOURCE_EVENT_COUNTS)
		return NULL;
	if (source_flags & SOURCE_NO_TIME)
		return "the trace has no timing: its times count branches";
	if (source_flags & SOURCE_TSC_TIME)
		return "times are TSC ticks, not nanoseconds";
	if (source_flags & SOURCE_MODELLED_TIME)
		return "times are modelled by the software engine, not measured";
	return NULL;
}

static void add_sampling(struct sampling *sampling, const struct timeline *timeline)
{
	ARRAY_EACH(recording, &timeline->recordings) {
		if (!recording->has_sampled_slices)
			continue;
		sampling->is_used = true;
		sampling->count += recording->sample_count;
		sampling->time += recording->sample_count * recording->sample_period;
	}
}

struct sampling sampling_of(const struct timeline *timeline)
{
	struct sampling sampling = { 0 };

	add_sampling(&sampling, timeline);
	return sampling;
}

static bool has_trace_beside_samples(const struct labels *labels)
{
	ARRAY_EACH(label, &labels->by_id)
		if (label->kind == LABEL_TRACE_BEGINS)
			return true;
	return false;
}

static void describe_sampling(char *text, size_t size, struct sampling sampling, bool partly)
{
	const char *start = partly ? "partly sampled" : "sampled";

	if (sampling.count)
		snprintf(text, size, "%s, once per %s of CPU time (%" PRIu64 " sample%s)", start,
			 format_duration(sampling_period(sampling)).text, sampling.count,
			 sampling.count == 1 ? "" : "s");
	else if (sampling.is_used)
		snprintf(text, size, "%s, but no sample %s while a thread ran", start,
			 partly ? "that is shown was taken" : "was taken");
}

static uint64_t highest_probe_cost(const struct timeline *timeline)
{
	uint64_t cost = 0;

	ARRAY_EACH(recording, &timeline->recordings)
		cost = max_u64(cost, recording->spans.probe_cost);
	return cost;
}

static uint64_t most_switched_off(const struct timeline *timeline)
{
	uint64_t count = 0;

	ARRAY_EACH(fact, &(timeline->unfiltered ?: timeline)->facts)
		count = fact->kind == FACT_SWITCHED_OFF ? max_u64(count, fact->value) : count;
	return count;
}

static bool may_confuse_fibers(const struct timeline *timeline)
{
	ARRAY_EACH(stack_switch, &timeline->switches)
		if (stack_switch->is_uncertain)
			return true;
	return false;
}

struct caveats caveats_of(const struct timeline *timeline, const struct timeline *other)
{
	const char *clock = time_caveat(timeline->source_flags | (other ? other->source_flags : 0));
	const char *unit = event_counts_unit(timeline);
	struct sampling sampling = sampling_of(timeline);
	uint64_t probe_cost =
		max_u64(highest_probe_cost(timeline), other ? highest_probe_cost(other) : 0);
	uint64_t off = max_u64(most_switched_off(timeline), other ? most_switched_off(other) : 0);
	struct caveats caveats = { 0 };
	size_t size = sizeof(caveats.text[0]);

	if (other)
		add_sampling(&sampling, other);
	if (timeline->is_damaged || (other && other->is_damaged))
		snprintf(caveats.text[CAVEAT_DAMAGE], size,
			 "the input is damaged, so calls may be missing or wrong");
	if (clock)
		snprintf(caveats.text[CAVEAT_CLOCK], size, "%s", clock);
	if (unit)
		snprintf(caveats.text[CAVEAT_SAMPLING], size,
			 "the figures are counts of %s, not times (%" PRIu64 " sample%s)", unit,
			 sampling.count, sampling.count == 1 ? "" : "s");
	else
		describe_sampling(caveats.text[CAVEAT_SAMPLING], size, sampling,
				  has_trace_beside_samples(timeline->labels));
	if (probe_cost)
		snprintf(caveats.text[CAVEAT_PROBES], size,
			 "each timed call includes about %s of the probes' own time",
			 format_duration(probe_cost).text);
	if (off)
		snprintf(caveats.text[CAVEAT_SWITCHED_OFF], size,
			 "the time of %" PRIu64 " hot function%s, switched off, counts as %s", off,
			 off == 1 ? "" : "s", off == 1 ? "its caller's" : "their callers'");
	if (timeline->leaves_out_waits)
		snprintf(caveats.text[CAVEAT_ON_CPU], size, "time off the CPU is left out");
	if (may_confuse_fibers(timeline) || (other && may_confuse_fibers(other)))
		snprintf(
			caveats.text[CAVEAT_FIBERS], size,
			"the trace cannot tell some parked stacks apart, so the durations of calls that park may be mixed up");
	return caveats;
}
