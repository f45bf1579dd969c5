/* --insns on the graph. At that level every branch is an event, so the events name each node that
 * ran, and its instructions are put in afterwards. */
#pragma once

#include "pt-decode/pt/flow/decode_cursor.h"

/* Puts the instructions of its node before each of the cursor's events from `first` on. */
int instruction_events_insert(struct error *err, const struct graph *graph,
			      struct decode_cursor *cursor, size_t first);
