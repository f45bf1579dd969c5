/* Events are placed in half steps: the token at position p is at moment 2p, and what needs no trace
 * and comes just before it is at 2p - 1. Between marks, time is spread evenly. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-decode/pt/packets/timestamps.h"

/* Dates the moments of one slice after another. Zero it first. */
struct token_clock {
	struct tsc_conversion conversion;
	const struct timestamps *timestamps;
	size_t last_found; /* the mark that a search starts at */

	/* The low 32 bits of the times, for moments_low_time. */
	bool has_low_times, times_fall;
	ARRAY(uint32_t) timestamp_times, token_times;
	ARRAY(float) token_lengths; /* after each mark */
};

void token_clock_deinit(struct token_clock *token_clock);
/* The conversion must have a multiplier. */
void token_clock_begin(struct token_clock *token_clock, const struct timestamps *timestamps,
		       struct tsc_conversion conversion);

uint64_t token_clock_time(struct token_clock *token_clock, uint32_t position);
uint32_t token_clock_cycles(struct token_clock *token_clock, uint32_t position);

/* Returns 1 if moments_low_time is now right from `first` to `last`, 0 if they are too far apart
 * for it or the slice's times do not rise, or -1. */
int token_clock_prepare(struct error *err, struct token_clock *token_clock, uint32_t first,
			uint32_t last);

/* The low 32 bits of moments_time. */
static inline uint32_t token_clock_low_time(const uint32_t *token_times, uint32_t position)
{
	uint32_t before = token_times[position / 2], after = token_times[position - position / 2];

	return before + (after - before) / 2;
}
