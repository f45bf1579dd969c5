/* What changed between two streams, by call path: the comparison of comparison.h, with one whole
 * stream as the slow call and the other as the typical one. */
#pragma once

#include "pt-export/analysis/blame.h"
#include "pt-export/analysis/function_stats.h"
#include "pt-export/analysis/profile.h"

/* A path that accounts for much of a change. Its figures include its callees'. */
struct path_change {
	const struct path_tree *paths;
	uint32_t path;
	uint32_t name; /* of the innermost function on it */
	uint32_t blamed_name; /* of the function, on it or below, in which most of the change is */
	uint64_t cost, other_cost;
};

/* Zero it to start. */
struct stream_diff {
	bool counts_instructions; /* costs are instructions, since both streams have them; else time
				   */
	uint64_t cost, other_cost; /* of everything */
	ARRAY(struct path_change) changes; /* the largest first, whichever way it went */
	struct comparison growth, shrinkage; /* the second has the streams swapped */
};

int stream_diff_build(struct error *err, struct stream_diff *diff, struct timeline *timeline,
		      struct timeline *other);
void stream_diff_free(struct stream_diff *diff);

/* Returns 1 if a snapshot begins inside calls that return later, 0 if none does, or -1. */
int stream_lacks_start(struct error *err, struct timeline *timeline);

/* Moves the function of each changed path ahead of those that changed only because of their
 * callers: system code, such as the allocator, and what was merely called more or less often. */
void stream_diff_promote(const struct stream_diff *diff, const function_stats *stats,
			 const function_stats *other, function_ranking *ranking);

typedef ARRAY(uint64_t) path_totals;

/* Gives the first stream's profile, and for each of its paths the other stream's cost, callees
 * included. */
int stream_diff_profile(struct error *err, const struct stream_diff *diff, struct profile *profile,
			path_totals *other_totals);
