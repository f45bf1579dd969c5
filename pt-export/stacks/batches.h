/* Follows one batch of a thread's events, and can pause before a stack switch. */
#pragma once

#include "pt-export/stacks/event_time.h"
#include "pt-export/stacks/stack.h"

/* A batch, what was known when it was read, and how far it has been followed. */
struct batch_progress {
	struct batch batch;
	uint32_t thread_name; /* when the batch was read: a string */
	unsigned damage_count; /* damaged places in the stream before this batch */
	size_t index; /* of the next event */
	struct cursor values;
	uint64_t switch_time; /* of the stack switch that it has paused before */
};

/* Returns 0 at the batch's end, 1 before a stack switch that is later than `horizon`, or -1. */
int batch_follow(struct rebuild *rebuild, struct batch_progress *progress, uint64_t horizon);
