/* Sorts slow calls into groups by their verdicts. The calls that one incident held up are one
 * group, wherever each of them waited. */
#pragma once

#include "pt-export/verdicts/slowest_call.h"

struct outlier {
	struct function_call call;
	struct verdict verdict;
	uint64_t extra, preempted;
	size_t first_leaf, leaf_count; /* where its samples fell; see outliers.c */
	uint64_t samples; /* on the verdict's path */
	size_t group; /* the number of its group, while groups are formed */
	size_t place; /* orders the paths within a group, by their worst calls */
};

static inline bool outliers_overlap(const struct outlier *a, const struct outlier *b)
{
	return a->call.start < b->call.end && b->call.start < a->call.end;
}

struct outlier_group {
	/* The group's calls. Those with the same path are adjacent, and the worst come first. */
	const struct outlier *calls;
	size_t count;
	/* The worst call's path, or the part that all share if they waited in different functions.
	 * It is 0 for a cause that strikes anywhere, such as preemption. */
	uint32_t path;
	uint32_t name; /* of the innermost function on the path that is the program's own */
	uint64_t total_extra, preempted;
	uint64_t samples; /* on the path */
	bool is_named_by_holder; /* the path has no such function, so `name` is the holder's */
	bool is_sampled; /* the path is known from samples */
};

/* Zero it to start. */
struct outliers {
	struct slowest_call slowest; /* for the census, the paths and the waits */
	ARRAY(struct outlier) calls;
	uint64_t count_of_all; /* with those that only the recorder's histogram has; approximate */
	ARRAY(struct outlier_group) groups; /* the most extra time first */
};

/* Reorders `result->calls`, and fills `result->groups`. */
int outliers_form_groups(struct error *err, struct outliers *result);
