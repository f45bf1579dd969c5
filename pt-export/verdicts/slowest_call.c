#include "pt-export/verdicts/slowest_call.h"

/* An outlier is this many times as far above the median as the lower quartile is below it. */
#define FENCE_SPREADS 10
/* Fewer calls do not show what is typical. */
#define FEWEST_ORDINARY 10

struct visit {
	struct slowest_call *slowest;
	struct wait_chain *all_waits;
};

void slowest_call_free(struct slowest_call *slowest)
{
	census_free(&slowest->census);
	census_free(&slowest->wider_census);
	comparison_free(&slowest->comparison);
	wait_index_free(&slowest->waits);
}

uint64_t slowest_call_least_standing_out(const struct slowest_call *slowest)
{
	return least_standing_out(
		(uint64_t)comparison_facts(&slowest->comparison, ROOT_PATH)->total.typical_time);
}

/* The recorder's --slower-than is the threshold, if it was given. Otherwise the faster half of the
 * calls sets the spread, so that many slow calls do not hide each other. */
uint64_t slowest_call_threshold(struct slowest_call *slowest, uint32_t recording)
{
	struct distribution *ordinary = &slowest->typical->ordinary;
	uint64_t threshold = slowest->census.timeline->recordings.items[recording].slower_than;
	uint64_t median = distribution_percentile(ordinary, 50);
	uint64_t spread = median - distribution_percentile(ordinary, 25);

	if (!threshold || !slowest->census.trigger_name)
		threshold = ordinary->count ? median + max_u64(median, FENCE_SPREADS * spread)
					    : UINT64_MAX;
	return max_u64(threshold, slowest_call_least_standing_out(slowest));
}

static int add_typical(struct error *err, const struct function_call *call, void *state)
{
	struct slowest_call *slowest = state;
	const struct function_call *slow = &slowest->census.slowest;

	if (call->start == slow->start && call->end == slow->end && call->track == slow->track)
		return 0;
	if (census_is_typical(slowest->typical, call))
		return comparison_add_typical(err, &slowest->comparison);
	if (!census_counts(slowest->typical, call))
		return comparison_add_samples(err, &slowest->comparison);
	return comparison_add_other(err, &slowest->comparison);
}

int slowest_call_prepare(struct error *err, struct slowest_call *slowest, struct question question)
{
	struct tallier *tallier = &slowest->comparison.tallier;
	struct census *census = slowest->typical = &slowest->census;

	tallier->tells_syscalls_apart = true;
	slowest->waits = wait_index_init(question.timeline);
	slowest->basis =
		(struct verdict_basis){ question.timeline, &slowest->comparison, &slowest->waits };
	if (census_take(err, census, question.timeline, question.function) < 0)
		return -1;
	if (question.everywhere && census->ordinary.count < FEWEST_ORDINARY) {
		slowest->typical = &slowest->wider_census;
		if (census_take(err, slowest->typical, question.everywhere, question.function) < 0)
			return -1;
	}
	if (tallier_init(err, tallier, question.timeline->labels, census->slowest.name) < 0 ||
	    census_tally_enough(err, slowest->typical, tallier, add_typical, slowest) < 0)
		return -1;
	slowest->comparison.is_thinned = census_is_thinned(slowest->typical);
	return comparison_settle(err, &slowest->comparison);
}

static int explain_call(struct error *err, const struct function_call *call, void *state)
{
	const struct visit *visit = state;
	struct slowest_call *slowest = visit->slowest;
	struct comparison *comparison = &slowest->comparison;
	uint32_t recording = slowest->census.timeline->tracks.items[call->track].recording;

	if (verdict_reach(err, &slowest->basis, call, slowest_call_threshold(slowest, recording),
			  &slowest->verdict) < 0 ||
	    comparison_set_slow(err, comparison, ALL_TIME) < 0 ||
	    (visit->all_waits &&
	     verdict_add_waits(err, &slowest->basis, call, NULL, visit->all_waits) < 0))
		return -1;
	blame_paths(comparison, comparison_extra(comparison, ROOT_PATH));
	if (slowest->verdict.blamed)
		slowest->first_branch = blame_first_branch(comparison, slowest->verdict.blamed);
	return 0;
}

int slowest_call_explain(struct error *err, struct slowest_call *slowest, struct question question,
			 struct wait_chain *all_waits)
{
	const struct function_call *slow = &slowest->census.slowest;

	if (slowest_call_prepare(err, slowest, question) < 0)
		return -1;
	slowest->stands_out = !slowest->comparison.typical_count || slow->is_stuck ||
			      slow->duration >= slowest_call_least_standing_out(slowest);
	return census_tally_slowest(err, &slowest->census, &slowest->comparison.tallier,
				    explain_call, &(struct visit){ slowest, all_waits });
}
