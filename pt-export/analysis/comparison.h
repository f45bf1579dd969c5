/* Compares the slowest call of a function with its typical calls, path by path.
 *
 * A first replay finds the slowest call and the spread of the others, whose middle half are the
 * typical ones. A second sums the self time of each call path, in the slow call and in those.
 * Say that handle took 108 us once, and typically takes 8:
 *
 *	path                    slow  typical  extra  gathered
 *	handle                     2        2      0         3
 *	handle;parse               7        4      3         3
 *	handle;store               2        2      0         0
 *	handle;store;grow          5        0      5        17  *
 *	handle;store;grow;alloc    6        0      6         6
 *	handle;store;grow;copy     6        0      6         6
 *	handle;store;grow;hash    80        0     80        80  *
 *
 * Extra time then rises from the leaves until a tenth of the whole, here 10 us, has gathered in
 * one path. That path is blamed (*) and passes nothing on. So hash is blamed for its own 80 us;
 * alloc and copy are too small alone, and grow answers for them; and parse's 3 us are noise. */
#pragma once

#include "pt-export/analysis/distribution.h"
#include "pt-export/analysis/path_tree.h"

enum time_kind {
	TIME_COMPUTE,
	TIME_SYSCALL,
	TIME_LOCK,
	TIME_PREEMPTED,
	TIME_INTERRUPT,
	TIME_LOST,
	TIME_KIND_COUNT
};

struct tally {
	uint64_t calls, self_time;
};

/* A branch's outcome is counted as a path of its own, below the call that it was in. */
struct path_facts {
	struct tally slow, typical; /* the latter is summed over the typical calls */
	struct tally current; /* in the call being replayed */
	uint64_t most_typical_calls; /* in any one typical call */
	uint64_t first_seen; /* in the slow call: 1 for its first path, and so on */
	uint64_t longest; /* of the slow call's calls on this path */
	uint32_t label; /* of that one */
	bool is_branch;
	bool in_other_calls; /* typical or not */
	/* With the paths below it. Typical times are means. */
	int64_t slow_time, typical_time;
	int64_t blamed; /* extra time that no path below accounts for, if that is a large share */
};

struct slow_call {
	uint64_t number, start, seen;
	uint64_t duration; /* more than `seen` if a trigger timed it and the trace holds a part */
	uint32_t track, snapshot, name, flags;
	bool is_callee; /* the function is not in the trace, but this is what it ended in */
};

struct comparison {
	struct slow_call slow;
	struct distribution others; /* the other calls that are whole */
	uint64_t partial_count, typical_count;
	struct path_tree paths;
	ARRAY(struct path_facts) facts;
	uint64_t slow_by_kind[TIME_KIND_COUNT],
		typical_by_kind[TIME_KIND_COUNT]; /* the latter, summed */
	uint32_t cause; /* the path with the most blame, or 0 */
	uint32_t first_branch; /* the path of the branch that left the usual way, or 0 */
};

/* The path of the function itself. */
#define COMPARED_ROOT 1

/* Zero `comparison` first. "" means the trigger's function. */
int comparison_build(struct error *err, struct comparison *comparison, struct timeline *timeline,
		     const char *function);
void comparison_free(struct comparison *comparison);

static inline int64_t comparison_mean(const struct comparison *comparison, uint64_t sum)
{
	uint64_t count = comparison->typical_count;

	return count ? (int64_t)((sum + count / 2) / count) : 0;
}

static inline int64_t path_extra_time(const struct path_facts *facts)
{
	return facts->slow_time - facts->typical_time;
}

struct ranked_path {
	int64_t extra;
	uint32_t id;
};

typedef ARRAY(struct ranked_path) path_ranking;

/* The paths that were blamed, by their blame, the largest first. */
int comparison_rank_blamed(struct error *err, const struct comparison *comparison,
			   path_ranking *ranking);
/* All paths of the slow and the typical calls, by their extra self time, the largest first. */
int comparison_rank_all(struct error *err, const struct comparison *comparison,
			path_ranking *ranking);

/* For comparison.c: finds the cause and the first branch. */
void comparison_blame(struct comparison *comparison);
