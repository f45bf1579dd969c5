#include "pt-export/analysis/slowest_call.h"

/* The packets' own timing is no finer than this. */
#define LEAST_EXTRA_NS 50

void slowest_call_free(struct slowest_call *slowest)
{
	census_free(&slowest->census);
	comparison_free(&slowest->comparison);
}

uint64_t least_standing_out(uint64_t typical)
{
	return typical + max_u64(typical / 5, LEAST_EXTRA_NS);
}

bool duration_stands_out(uint64_t duration, uint64_t typical)
{
	return duration >= least_standing_out(typical);
}

static int add_call(struct error *err, const struct function_call *call, void *state)
{
	struct slowest_call *slowest = state;
	const struct census *census = &slowest->census;

	if (call->number == census->slowest.number)
		return comparison_set_slow(err, &slowest->comparison);
	if (census_is_typical(census, call))
		return comparison_add_typical(err, &slowest->comparison);
	if (!census_counts(census, call))
		return comparison_add_samples(err, &slowest->comparison);
	return comparison_add_other(err, &slowest->comparison);
}

int slowest_call_compare(struct error *err, struct slowest_call *slowest, struct timeline *timeline,
			 const char *function)
{
	struct census *census = &slowest->census;
	struct tallier *tallier = &slowest->comparison.tallier;

	if (census_take(err, census, timeline, function) < 0 ||
	    tallier_init(err, tallier, timeline->labels, census->slowest.name) < 0 ||
	    census_tally(err, census, tallier, add_call, slowest) < 0)
		return -1;
	comparison_settle(&slowest->comparison);
	return 0;
}

int slowest_call_explain(struct error *err, struct slowest_call *slowest, struct timeline *timeline,
			 const char *function)
{
	AUTO(array_free) path_chain way = { 0 };
	struct comparison *comparison = &slowest->comparison;

	if (slowest_call_compare(err, slowest, timeline, function) < 0)
		return -1;
	slowest->stands_out =
		!comparison->typical_count || slowest->census.slowest.is_stuck ||
		duration_stands_out(slowest->census.slowest.duration,
				    comparison_facts(comparison, ROOT_PATH)->total.typical_time);

	uint32_t blamed = blame_paths(comparison, comparison_extra(comparison, ROOT_PATH));

	if (!blamed)
		return 0;
	slowest->first_branch = blame_first_branch(comparison, blamed);
	return blame_find_cause(err, comparison, blamed, &way, &slowest->cause);
}
