/* Where a walk through one slice stands, and what it has seen. The block graph and the
 * instruction-by-instruction walk take turns at moving it on. */
#pragma once

#include "pt-decode/trace/tokens.h"

/* Either a branch between two nodes of the graph, or with `from` 0, the edge key numbered `to`. */
struct raw_event {
	uint32_t moment;
	uint32_t from, to;
};

struct track {
	struct tokens tokens;
	size_t position; /* of the next token */
	size_t next_target, next_item;
	uint64_t address; /* of the next instruction */

	/* The CPU's stack for compressed returns, as nodes, above RETURN_STACK_FLOOR guard entries.
	 */
	ARRAY(uint32_t) returns;
	ARRAY(struct raw_event) events;
};

enum {
	RETURN_STACK_FLOOR = 2
};

static inline enum token_type track_token(const struct track *track)
{
	return track->tokens.list.items[track->position] & TOKEN_TYPE_MASK;
}
