/* Compares a slow call with typical calls, path by path.
 *
 * The self time of each call path is summed in the slow call, and averaged over the typical ones.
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
 * alloc and copy are too small alone, and grow answers for them; and parse's 3 us are noise.
 * The CAUSE is the path on the way to the largest blame that a person would act on: here grow,
 * which typical calls never enter, and which calls hash over and over.
 *
 * Few samples hit short typical calls, so the running time of all of them is shared out at once: if
 * 3 of their 4 samples were in parse, it gets 6 of the 8 us. And a path is blamed only for more
 *samples than chance would give it. */
#pragma once

#include "pt-export/analysis/tally.h"

/* The evidence about a path and those below it. */
struct evidence {
	int64_t slow_time, typical_time; /* the latter is a mean */
	int64_t slow_sampled_time, slow_sampled_parks;
	int64_t slow_samples, typical_samples;
};

struct path_facts {
	struct path_tally slow;
	uint64_t first_seen; /* in the slow call: 1 for its first path, and so on */
	struct tally typical; /* summed over the typical calls */
	uint64_t most_typical_calls; /* in any one of them */
	int64_t typical_self_time; /* a mean */
	bool is_branch;
	bool in_other_calls; /* typical or not */
	struct evidence total;

	/* Set by blame.c, for the paths of the slow call. */
	struct evidence claimed; /* the part of `total` that blamed paths account for */
	int64_t blamed; /* extra time that no path below accounts for, if that is a large share */
	uint32_t heaviest; /* the callee with the most blame in and below it, or 0 */
	bool is_doubted; /* it would be blamed, but chance could have given it its samples */
};

/* Zero it to start, then call tallier_init. Each comparison_add_* and comparison_set_slow takes the
 * call that the tallier holds. Add the typical calls, call comparison_settle, and then compare any
 * number of slow calls. */
struct comparison {
	struct tallier tallier;
	ARRAY(struct path_facts) facts; /* by path */
	uint64_t typical_count;
	bool is_thinned; /* the calls that were added are a random sample of those in the trace */
	struct tally typical_sum;
	int64_t typical_by_kind[TIME_KIND_COUNT]; /* means */

	path_chain slow_paths; /* by id, so callers come first */
	struct tally slow_sum, slow_by_kind[TIME_KIND_COUNT];
	uint64_t trace_begins; /* this and `last_path` are copied from the tallier */
	uint32_t last_path;
};

void comparison_free(struct comparison *comparison);

int comparison_add_typical(struct error *err, struct comparison *comparison);
/* Adds a sampled slice that holds an unknown number of calls. It shows where typical time goes, but
 * not how long a call takes. */
int comparison_add_samples(struct error *err, struct comparison *comparison);
int comparison_add_other(struct error *err, struct comparison *comparison);
enum slow_time {
	ALL_TIME,
	OWN_TIME, /* without preemptions, and without the recorder's probes */
};

/* Replaces the previous slow call. */
int comparison_set_slow(struct error *err, struct comparison *comparison, enum slow_time which);
/* Call this once, after the last typical call. */
int comparison_settle(struct error *err, struct comparison *comparison);

/* A sum over the typical calls, as a mean. */
int64_t comparison_mean(const struct comparison *comparison, uint64_t sum);

static inline bool tally_is_sampled(const struct tally *tally)
{
	return tally->sampled_time || tally->samples || tally->is_unsampled;
}

static inline int64_t evidence_extra(const struct evidence *evidence)
{
	return evidence->slow_time - evidence->typical_time;
}

static inline bool evidence_is_sampled(const struct evidence *evidence)
{
	return 2 * evidence->slow_sampled_time > evidence->slow_time;
}

static inline const struct path_facts *comparison_facts(const struct comparison *comparison,
							uint32_t path)
{
	return &comparison->facts.items[path];
}

static inline int64_t comparison_extra(const struct comparison *comparison, uint32_t path)
{
	return evidence_extra(&comparison_facts(comparison, path)->total);
}

static inline int64_t comparison_kind_extra(const struct comparison *comparison,
					    enum time_kind kind)
{
	return (int64_t)comparison->slow_by_kind[kind].self_time -
	       comparison->typical_by_kind[kind];
}

static inline const struct call_path *comparison_path(const struct comparison *comparison,
						      uint32_t path)
{
	return &comparison->tallier.paths.by_id.items[path];
}

/* The label of the path's longest slice in the slow call; zeros if it has none. */
static inline const struct label *comparison_label(const struct comparison *comparison,
						   uint32_t path)
{
	return labels_get(comparison->tallier.labels,
			  comparison_facts(comparison, path)->slow.longest.label);
}

/* The path itself, or for time outside the trace the innermost function around it. */
static inline uint32_t comparison_function(const struct comparison *comparison, uint32_t path)
{
	while (path != ROOT_PATH && comparison_label(comparison, path)->kind != LABEL_FUNCTION)
		path = comparison_path(comparison, path)->parent;
	return path;
}

/* Whether the path's count of calls is exact. Samples may miss calls; every wait is seen, but not
 * always with its stack. */
static inline bool comparison_knows_calls(const struct tally *sum, uint32_t path)
{
	return path == ROOT_PATH || !(tally_is_sampled(sum) || sum->sampled_parks);
}

struct ranked_path {
	int64_t extra;
	uint32_t id;
};

typedef ARRAY(struct ranked_path) path_ranking;

/* The largest extra time first. */
void path_ranking_sort(path_ranking *ranking);
/* Lists all paths of the slow and the typical calls, by their extra self time. Paths with the same
 * names are merged, so only their self times are valid afterwards. */
int comparison_rank(struct error *err, struct comparison *comparison, path_ranking *ranking);

/* The path that is directly below the root, on the way to this one. */
static inline uint32_t comparison_top(const struct comparison *comparison, uint32_t path)
{
	while (path > ROOT_PATH && comparison_path(comparison, path)->parent != ROOT_PATH)
		path = comparison_path(comparison, path)->parent;
	return path;
}
