/* Where a walk through one slice stands, and what it has seen. The graph and the
 * instruction-by-instruction walk take turns at moving it on. */
#pragma once

#include "pt-decode/pt/flow/graph.h"

#define SEGMENT_EVENT_LIMIT (UINT32_C(1) << 25)

/* Either a branch between two nodes of the graph, or with `from` 0, the edge key numbered `to`. */
struct raw_event {
	uint32_t position;
	uint32_t from, to;
};

/* The guard entries under the return stack. */
enum {
	RETURN_STACK_FLOOR = 2
};

struct decode_cursor {
	struct code_view *view;
	struct tokens tokens;
	size_t next_token; /* of the next token */
	size_t next_target, next_async;
	uint64_t address; /* of the next instruction */
	ARRAY(uint32_t) returns; /* the CPU's stack for compressed returns, as nodes */
	ARRAY(struct raw_event) events;

	/* While it is on the graph. */
	uint32_t node;
	size_t limit;
	uint8_t token_at_limit;
	/* Those of the targets up to `count`, as the view with that key has them; then a zero. */
	ARRAY(struct tip_target) tip_targets;
	uint32_t tip_targets_view_key;
};

static inline enum token_type peek_token(const struct decode_cursor *cursor)
{
	return cursor->tokens.list.items[cursor->next_token];
}
