/* Events are placed in half steps: the token at position p is at moment 2p, and what needs no trace
 * and comes just before it is at 2p - 1. Between marks, time is spread evenly. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-decode/pt/packets/marks.h"

/* Dates the moments of one slice after another. Zero it first. */
struct moments {
	struct tsc_conversion conversion;
	const struct marks *marks;
	size_t last_found; /* the mark that a search starts at */

	/* The low 32 bits of the times, for moments_low_time. */
	bool has_low_times, times_fall;
	ARRAY(uint32_t) mark_times, token_times;
	ARRAY(float) token_lengths; /* after each mark */
};

void moments_deinit(struct moments *moments);
/* The conversion must have a multiplier. */
void moments_begin(struct moments *moments, const struct marks *marks,
		   struct tsc_conversion conversion);

uint64_t moments_time(struct moments *moments, uint32_t moment);
uint32_t moments_cycles(struct moments *moments, uint32_t moment);

/* Returns 1 if moments_low_time is now right from `first` to `last`, 0 if they are too far apart
 * for it or the slice's times do not rise, or -1. */
int moments_prepare(struct error *err, struct moments *moments, uint32_t first, uint32_t last);

/* The low 32 bits of moments_time. */
static inline uint32_t moments_low_time(const uint32_t *token_times, uint32_t moment)
{
	uint32_t before = token_times[moment / 2], after = token_times[moment - moment / 2];

	return before + (after - before) / 2;
}
