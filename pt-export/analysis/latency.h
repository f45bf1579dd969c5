/* How long the trigger's calls took, by the recorder's own count.
 *
 * Snapshots keep every slow call and few ordinary ones, so their calls give no percentile. The
 * recorder's histogram counts all. But it cannot be cut down to a thread or a time, so it is of no
 * use once a filter has chosen among the calls. */
#pragma once

#include "pt-export/analysis/distribution.h"
#include "pt-export/timeline/name_set.h"
#include "pt-export/timeline/timeline.h"

enum latency_basis {
	LATENCY_OF_TIMELINE, /* nothing shows that the calls were chosen by their durations */
	LATENCY_BIASED, /* the calls may have been so chosen, but there is nothing better */
	LATENCY_OF_HISTOGRAM,
};

/* Zero it to start. */
struct latency {
	enum latency_basis basis;
	struct distribution all; /* of LATENCY_OF_HISTOGRAM */
	uint64_t untimed; /* in the whole recordings, whatever the filters left */
};

/* Finds the latency of the functions in `names`. The histogram is used only if every recording has
 * one of exactly those functions. */
int latency_find(struct error *err, struct latency *latency, const struct timeline *timeline,
		 const name_set *names);
/* For the function that the trigger timed. `*name` is 0 unless that is a single one. */
int latency_find_for_trigger(struct error *err, struct latency *latency,
			     const struct timeline *timeline, uint32_t *name);
void latency_free(struct latency *latency);

/* About how many of the recording's spans took that long or longer. */
uint64_t latency_count_from(const struct timeline *timeline, const struct recording *recording,
			    uint64_t duration);
