/* --insns on the graph. At that level every branch is an event, so the events name every node that
 * ran. The nodes' instructions are inserted afterwards. */
#pragma once

#include "pt-decode/pt/flow/decode_cursor.h"

/* Before each of the cursor's events from `first` on, inserts the instructions of the event's
 * node. */
int instruction_events_insert(struct error *err, const struct graph *graph,
			      struct decode_cursor *cursor, size_t first);
