/* Sorts durations into bins whose width grows with the duration. */
#pragma once

#include "pt-export/analysis/distribution.h"
#include "pt-export/timeline/timeline.h"

struct histogram_bin {
	uint64_t from, to, count;
};

/* From the shortest duration's bin to the longest's, empty ones too. */
typedef ARRAY(struct histogram_bin) histogram;

/* Makes no more than `most_bins`, unless the durations span more powers of two than that. */
int histogram_build(struct error *err, histogram *bins, const struct distribution *durations,
		    unsigned most_bins);

/* Adds the duration of every call of a function, as a user names it. Fails if there is none. */
int gather_durations(struct error *err, struct distribution *durations, struct timeline *timeline,
		     const char *function);
