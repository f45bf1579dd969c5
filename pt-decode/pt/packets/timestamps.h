/* The times that a PSB segment's packets give: the token at token_index[i] happened at tsc[i]. The
 * indexes rise strictly, and times fall only where a damaged packet has made the clock wrap. They
 * are separate arrays, to be worked on as vectors. */
#pragma once

#include "common/util/array.h"

struct timestamps {
	uint64_t *tsc;
	uint32_t *token_index;
	uint32_t *cycles; /* counted so far, wrapping */
	size_t count, capacity;
};

/* Makes room for `more` timestamps, and for a vector store that reaches past them. */
int timestamps_reserve(struct error *err, struct timestamps *timestamps, size_t more);
void timestamps_free(struct timestamps *timestamps);

static inline uint64_t timestamps_last_tsc(const struct timestamps *timestamps)
{
	return timestamps->tsc[timestamps->count - 1];
}

/* The index of the first token that is dated at or after `tsc`, or else of the last one dated. */
size_t timestamps_token_at(const struct timestamps *timestamps, uint64_t tsc);
