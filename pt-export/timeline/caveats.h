/* What a reader must know before trusting a view. Every view passes these on. */
#pragma once

#include "pt-export/timeline/timeline.h"

enum caveat_kind {
	CAVEAT_DAMAGE,
	CAVEAT_CLOCK,
	CAVEAT_SAMPLING,
	CAVEAT_PROBES,
	CAVEAT_SWITCHED_OFF,
	CAVEAT_ON_CPU,
	CAVEAT_FIBERS,
	CAVEAT_KIND_COUNT
};

/* Each is a sentence without its capital or its full stop, or "" where it does not apply. */
struct caveats {
	char text[CAVEAT_KIND_COUNT][128];
};

/* For a view of two timelines, give both; else `other` is NULL. */
struct caveats caveats_of(const struct timeline *timeline, const struct timeline *other);

/* Says what the times are if they were not measured in nanoseconds; else NULL. */
const char *time_caveat(uint32_t source_flags);

/* The samples behind the sampled slices of some recordings. */
struct sampling {
	bool is_used;
	uint64_t count, time; /* the number of timer samples, and the sum of their periods */
};

struct sampling sampling_of(const struct timeline *timeline);

static inline uint64_t sampling_period(struct sampling sampling)
{
	return sampling.time / max_u64(sampling.count, 1);
}
