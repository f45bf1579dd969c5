/* Hands samples, and the events that go with them, to pt-export/samples/. */
#pragma once

#include "pt-export/stacks/stack.h"

/* Keeps what the event shows. Returns true if it means nothing to the stack rules. */
bool sampled_events_observe(struct rebuild *rebuild, const struct edge *edge, uint64_t time,
			    const uint64_t *values);
