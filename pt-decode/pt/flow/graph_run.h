/* The hot loop: moves decode cursors along the graph. Each step must wait for its path to load from
 * memory, so several cursors take their steps in turn, and their waits overlap. */
#pragma once

#include "pt-decode/pt/flow/decode_cursor.h"

enum {
	CURSORS_AT_ONCE = 4
};

/* Puts the cursor on the graph, to run no further than the token at `limit`. */
void graph_enter(struct graph *graph, struct decode_cursor *cursor, size_t limit);

/* Runs until one of the cursors meets its limit, an asynchronous event, or anything else unusual.
 * Takes that cursor off the graph, and returns its index. It never passes over code unless a token
 * proves that the code ran. */
size_t graph_run(struct graph *graph, struct decode_cursor *const *cursors, size_t count);
