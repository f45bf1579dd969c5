/* An edge as a decoding thread knows it, before the stream gives it an id. */
#pragma once

#include "pt-decode/code/instruction.h"
#include "pt-decode/code/space.h"
#include "pt-decode/settings/settings.h"

/* A hash key, so it has no padding. */
struct edge_key {
	struct site from, to;
	uint32_t detail;
	uint16_t flags;
	uint8_t kind, size;
	uint8_t has_from, has_to, mode, value_count;
	uint32_t zero;
};
_Static_assert(sizeof(struct edge_key) == 80, "edge_key has padding");

static inline bool level_shows_jump(enum detail_level level, const struct site *from,
				    const struct site *to)
{
	return level >= LEVEL_BRANCHES || site_function_key(from) != site_function_key(to);
}

/* The edge of a branch that ran; its kind is EVENT_NONE if this level leaves it out. `to` is NULL
 * where the trace does not tell it. */
struct edge_key edge_of_branch(enum detail_level level, const struct site *from,
			       struct instruction branch, enum cpu_mode mode, const struct site *to,
			       bool is_taken);
