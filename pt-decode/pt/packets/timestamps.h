/* The times of a slice: the token at position[i] happened at tsc[i]. Positions rise strictly, and
 * times fall only where a damaged packet has made the clock wrap. They are separate arrays, to be
 * worked on as vectors. */
#pragma once

#include "common/util/array.h"

struct timestamps {
	uint64_t *tsc;
	uint32_t *token_index;
	uint32_t *cycles; /* counted so far, wrapping */
	size_t count, capacity;
};

/* Makes room for that many more, and for a vector that reaches past them. */
int timestamps_reserve(struct error *err, struct timestamps *timestamps, size_t more);
void timestamps_free(struct timestamps *timestamps);

static inline uint64_t timestamps_last_tsc(const struct timestamps *timestamps)
{
	return timestamps->tsc[timestamps->count - 1];
}

/* The position of the first token that a packet dates at or after `tsc`; else the last mark's. */
size_t timestamps_token_at(const struct timestamps *timestamps, uint64_t tsc);
