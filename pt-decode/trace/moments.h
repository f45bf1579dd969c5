/* Events are placed in half steps: the token at position p is at moment 2p, and what needs no trace
 * and comes just before it is at 2p - 1. Between marks, time is spread evenly. */
#pragma once

#include "pt-decode/trace/tokens.h"

/* Dates the moments of one slice. */
struct moments {
	const struct mark *marks;
	ARRAY(uint32_t) mark_of_token;
};

int moments_index(struct error *err, struct moments *moments, const struct tokens *tokens);

static inline const struct mark *moments_mark_before(const struct moments *moments, uint32_t moment)
{
	return &moments->marks[moments->mark_of_token.items[moment / 2]];
}

/* 2^31 / n, rounded up, for the usual numbers of tokens between two marks. */
extern const uint32_t token_count_reciprocals[256];

/* How far `moment` is on the way to the next mark, in units of 2^-32. */
static inline uint64_t mark_progress(const struct mark *mark, uint32_t moment)
{
	uint32_t count = mark[1].position - mark->position;
	uint64_t half_steps = moment - 2 * mark->position;

	if (likely(count < COUNT_OF(token_count_reciprocals)))
		return half_steps * token_count_reciprocals[count];
	return half_steps * ((UINT32_C(1) << 31) / count);
}

uint64_t moments_tsc(const struct moments *moments, uint32_t moment);
uint32_t moments_cycles(const struct moments *moments, uint32_t moment);
