/* Durations, in bounded memory. Up to EXACT_DURATIONS are kept; past that they are counted in
 * buckets, and a percentile is within 1%. Zero it to start. */
#pragma once

#include "common/util/array.h"

#define EXACT_DURATIONS 1024

struct distribution {
	uint64_t count, min, max;
	ARRAY(uint64_t) exact;
	bool sorted;
	ARRAY(uint64_t) buckets;
};

void distribution_free(struct distribution *distribution);
int distribution_add(struct error *err, struct distribution *distribution, uint64_t duration);
/* Adds one duration `count` times. From then on, no durations are kept exactly. */
int distribution_add_many(struct error *err, struct distribution *distribution, uint64_t duration,
			  uint64_t count);
/* The smallest duration that `percent` percent of the durations do not exceed; 0 if there are
 * none. */
uint64_t distribution_percentile(struct distribution *distribution, unsigned percent);
/* Exact for a limit with at most 7 significant bits. */
uint64_t distribution_count_below(const struct distribution *distribution, uint64_t limit);
