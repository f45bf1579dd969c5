/* Hands one event to the rule for its kind. */
#pragma once

#include "pt-export/stacks/event_time.h"
#include "pt-export/stacks/stack.h"

/* Whether the event has no link to the thread's earlier ones, as at the start of a snapshot. */
static inline bool starts_afresh(const struct edge *edge)
{
	return edge->kind == EVENT_RESUME && edge->flags & EDGE_START;
}

/* Takes the event's values from `value_bytes`. */
void dispatch_event(struct rebuild *rebuild, const struct batch *batch, size_t index,
		    struct cursor *value_bytes);
/* Treats the next `length` nanoseconds as a gap, because events were lost to damage in the file. */
void dispatch_damage(struct rebuild *rebuild, uint64_t length);
