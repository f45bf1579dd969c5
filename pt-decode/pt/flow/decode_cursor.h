/* How far one PSB segment has been decoded, and the events found so far. The graph and the
 * instruction-by-instruction walk take turns at advancing it. */
#pragma once

#include "pt-decode/pt/flow/graph.h"

#define SEGMENT_EVENT_LIMIT (UINT32_C(1) << 25)

/* An event before it has a time and an edge id. It has one of three forms:
 *
 *   `from` is 0                 `to` numbers a key in known_code.edge_keys
 *   `to` has INSTRUCTION_BIT    an instruction of the node `from` (see graph.instructions)
 *   otherwise                   a branch from the node `from` to the node `to` */
struct raw_event {
	uint32_t position;
	uint32_t from, to;
};

/* Dummy entries under the return stack, so that the hot loop may read below an empty one. */
enum {
	RETURN_STACK_FLOOR = 2
};

struct decode_cursor {
	struct code_view *view;
	struct tokens tokens;
	size_t next_token; /* an index in tokens.list */
	size_t next_target, next_async;
	uint64_t address; /* of the next instruction */
	ARRAY(uint32_t) returns; /* the CPU's stack for compressed returns, as nodes */
	ARRAY(struct raw_event) events;
	bool has_counts;
	uint64_t instruction_count; /* since the PSB */
	/* With --counts, instruction_count at each event; the array's own `count` is unused. */
	ARRAY(uint64_t) instruction_counts;

	/* These are valid while the cursor is on the graph. `limit` is the index of the token at
	 * which it must leave. That token is saved in `token_at_limit`, and TOKEN_ASYNC stands in
	 * its place. */
	uint32_t node;
	size_t limit;
	uint8_t token_at_limit;
	/* The graph node of each TIP target, looked up ahead of the hot loop. Valid while the code
	 * view's key is unchanged. A zero entry ends the list. */
	ARRAY(struct tip_target) tip_targets;
	uint32_t tip_targets_view_key;
};

static inline int refuse_long_segment(struct error *err)
{
	return error_set(
		err,
		"the trace between two PSB packets holds more than the limit of %u events; record with a lower psb_period",
		SEGMENT_EVENT_LIMIT);
}

static inline enum token_type peek_token(const struct decode_cursor *cursor)
{
	return cursor->tokens.list.items[cursor->next_token];
}
