/* The weight of each call path, summed over all threads: what a flame graph shows. */
#pragma once

#include "pt-export/analysis/path_tree.h"

enum path_weight {
	WEIGHT_TIME,
	WEIGHT_CALLS,
};

/* Zero it to start. */
struct profile {
	struct path_tree paths;
	ARRAY(uint64_t) weights; /* by path: its self time, or its number of calls */
	bool has_uncounted_calls; /* sampled slices, which WEIGHT_CALLS must leave out */
};

#define UNCOUNTED_CALLS_NOTE "samples do not count calls, so only those timed or traced are shown"

void profile_free(struct profile *profile);
int profile_build(struct error *err, struct profile *profile, struct timeline *timeline,
		  enum path_weight weight, bool per_thread);
