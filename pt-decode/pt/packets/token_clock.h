/* Gives every event a time, by spreading the tokens evenly between two timestamps.
 *
 * An event is dated by its token position, which counts in half tokens. The branch that uses the
 * token at index i is at position 2i. A direct call or jump uses no token, and is at 2i - 1, just
 * before the next one. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-decode/pt/packets/timestamps.h"

/* Reused for one PSB segment after another. Zero it first. */
struct token_clock {
	struct tsc_conversion conversion;
	const struct timestamps *timestamps;
	size_t last_found; /* the timestamp that the next search starts at */

	/* The low 32 bits of the times, worked out for all tokens at once. */
	bool has_low_times, times_fall;
	ARRAY(uint32_t) timestamp_times, token_times;
	ARRAY(float) token_lengths; /* nanoseconds per token, after each timestamp */
};

void token_clock_deinit(struct token_clock *token_clock);
/* The conversion must have a multiplier. */
void token_clock_begin(struct token_clock *token_clock, const struct timestamps *timestamps,
		       struct tsc_conversion conversion);

uint64_t token_clock_time(struct token_clock *token_clock, uint32_t position);
uint32_t token_clock_cycles(struct token_clock *token_clock, uint32_t position);

/* token_clock_cycles, given the last timestamp at or before the position. */
static inline uint32_t timestamps_cycles_at(const struct timestamps *timestamps, size_t timestamp,
					    uint32_t position)
{
	const uint32_t *token_indexes = timestamps->token_index + timestamp;
	const uint32_t *cycles = timestamps->cycles + timestamp;

	return cycles[0] +
	       (uint32_t)((uint64_t)(cycles[1] - cycles[0]) * (position - 2 * token_indexes[0]) /
			  (2 * (uint64_t)(token_indexes[1] - token_indexes[0])));
}

/* Returns 1 if token_clock_low_time may now be used for the positions from `first` to `last`; 0 if
 * they are too far apart for 32 bits, or the segment's times do not rise; or -1. */
int token_clock_prepare(struct error *err, struct token_clock *token_clock, uint32_t first,
			uint32_t last);

/* The low 32 bits of token_clock_time. */
static inline uint32_t token_clock_low_time(const uint32_t *token_times, uint32_t position)
{
	uint32_t before = token_times[position / 2], after = token_times[position - position / 2];

	return before + (after - before) / 2;
}
