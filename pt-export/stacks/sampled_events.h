/* Hands samples, and the events that go with them, to pt-export/samples/. */
#pragma once

#include "pt-export/stacks/stack.h"

/* Keeps what the event shows. Returns true if it means nothing to the stack rules. */
bool sampled_events_observe(struct rebuild *rebuild, const struct edge *edge, uint64_t time,
			    const uint64_t *values);
/* Takes the values of an EVENT_SHORT_WAITS, which tells nothing of the moment that it is dated. */
void sampled_events_note_short_waits(struct rebuild *rebuild, struct cursor values);
