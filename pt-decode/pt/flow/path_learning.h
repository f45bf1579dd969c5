/* Fills in a node's block path (block_path.h) from the way that the trace takes. */
#pragma once

#include "pt-decode/pt/flow/graph.h"

/* Updates the path from `node` with what `tokens` show. Returns false if there was nothing to
 * learn. `has_calls` says that the return stack is not empty, so that a return could be
 * compressed. */
bool path_learn(struct graph *graph, struct code_view *view, uint32_t node, const uint8_t *tokens,
		bool has_calls);
