/* The times of a slice: the token at position[i] happened at tsc[i]. Positions rise strictly, and
 * times fall only where a damaged packet has made the clock wrap. They are separate arrays, to be
 * worked on as vectors. */
#pragma once

#include "common/util/array.h"

struct marks {
	uint64_t *tsc;
	uint32_t *position;
	uint32_t *cycles; /* counted so far, wrapping */
	size_t count, capacity;
};

/* Makes room for that many more, and for a vector that reaches past them. */
int marks_reserve(struct error *err, struct marks *marks, size_t more);
void marks_free(struct marks *marks);

static inline uint64_t marks_last_tsc(const struct marks *marks)
{
	return marks->tsc[marks->count - 1];
}

/* The position of the first token that a packet dates at or after `tsc`; else the last mark's. */
size_t marks_position_at(const struct marks *marks, uint64_t tsc);
