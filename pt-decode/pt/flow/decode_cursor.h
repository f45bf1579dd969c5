/* How far one PSB segment has been decoded, and the events found so far. The graph and the
 * instruction-by-instruction walk take turns at moving it on. */
#pragma once

#include "pt-decode/pt/flow/graph.h"

#define SEGMENT_EVENT_LIMIT (UINT32_C(1) << 25)

/* An event before it has a time and an edge id. It is a branch between two nodes of the graph; or
 * an instruction of the node `from`, if `to` is an entry of graph.instructions; or, if `from` is 0,
 * `to` numbers a key in known_code.edge_keys. */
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
	ARRAY(uint64_t)
	instruction_counts; /* with --counts, that at each event; `count` is unused */

	/* The rest is valid while the cursor is on the graph. `limit` is the token at which it must
	 * leave; an asynchronous token takes that one's place meanwhile. */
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
