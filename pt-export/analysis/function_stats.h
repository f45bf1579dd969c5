/* Each function's calls, summed over all threads and call paths. */
#pragma once

#include "pt-export/analysis/latency.h"
#include "pt-export/timeline/timeline.h"

/* In the order of a report's columns. */
enum figure {
	FIGURE_CALLS,
	FIGURE_TOTAL,
	FIGURE_SELF,
	FIGURE_MIN,
	FIGURE_P50,
	FIGURE_P99,
	FIGURE_MAX,
	FIGURE_INSTRUCTIONS,
	FIGURE_CYCLES,
	FIGURE_SAMPLES, /* in it and its callees */
	FIGURE_COUNT
};

struct function_figures {
	uint64_t values[FIGURE_COUNT];
	uint64_t open_calls; /* during the replay */
	/* During the replay: the thread's samples before its outermost open call. */
	uint64_t samples_before;
	struct distribution durations; /* of the slices that are one whole call each */
	struct distribution cut; /* of those that are only a part of one call */
	bool has_histogram; /* its calls and durations come from the recorder's histogram */
	bool has_stretches; /* slices of samples, which may hold any number of calls */
};

static inline bool function_ran(const struct function_figures *function)
{
	return function->durations.count || function->cut.count || function->values[FIGURE_TOTAL] ||
	       function->values[FIGURE_SAMPLES];
}

/* False for a figure that samples cannot give. */
bool figure_is_known(const struct function_figures *function, enum figure figure);

/* Indexed by a name's text id. Zero it to start. */
typedef ARRAY(struct function_figures) function_stats;

/* Sets `*basis` to where the figures of the trigger's function come from. */
int function_stats_build(struct error *err, function_stats *stats, struct timeline *timeline,
			 enum latency_basis *basis);
void function_stats_free(function_stats *stats);

/* In the order of --sort's words. */
enum function_order {
	SORT_TOTAL,
	SORT_SELF,
	SORT_CALLS,
	SORT_MIN,
	SORT_P50,
	SORT_P99,
	SORT_MAX,
	SORT_NAME,
	SORT_DEFAULT,
};

struct ranked_function {
	const char *text;
	uint32_t name;
	uint64_t sort_key;
};

typedef ARRAY(struct ranked_function) function_ranking;

/* Lists the functions that were called, the largest first. If `other` is not NULL, they are ranked
 * by the difference between the two. */
int function_stats_rank(struct error *err, const function_stats *stats, const function_stats *other,
			const struct labels *labels, enum function_order order,
			function_ranking *ranking);
