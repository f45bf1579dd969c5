/* Sorts durations into bins whose width grows with the duration. */
#pragma once

#include "pt-export/analysis/latency.h"
#include "pt-export/timeline/timeline.h"

struct histogram_bin {
	uint64_t from, to, count;
};

/* From the shortest duration's bin to the longest's, empty ones too. */
typedef ARRAY(struct histogram_bin) histogram;

/* Makes no more than `most_bins`, unless the durations span more powers of two than that. */
int histogram_build(struct error *err, histogram *bins, const struct distribution *durations,
		    unsigned most_bins);

/* Zero it to start. */
struct call_durations {
	struct distribution calls; /* whole ones */
	struct distribution cut; /* the parts that were seen of other calls */
	struct distribution stretches; /* slices of samples, which may hold any number of calls */
	struct latency latency;
	bool mixes_namesakes; /* they are of several functions with one name */
};

void call_durations_free(struct call_durations *durations);
/* Adds every slice of a function, as a user names it. Fails if there is none. */
int call_durations_gather(struct error *err, struct call_durations *durations,
			  struct timeline *timeline, const char *function);
