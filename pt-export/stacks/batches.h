/* Follows one batch of a thread's events, and can pause before a stack switch. */
#pragma once

#include "pt-export/stacks/bundler.h"
#include "pt-export/stacks/event_time.h"
#include "pt-export/stacks/stack.h"

/* What was known when a batch was read. The catalog may have changed by the time the batch is
 * followed. */
struct batch_context {
	struct thread thread;
	uint32_t damage_count; /* damaged places in the stream before this batch */
	uint32_t has_inlined_calls;
};

/* A copy of a batch, and how far it has been followed. Zero it to start. */
struct held_batch {
	struct buffer payload;
	struct batch batch;
	struct batch_context context;
	bool is_plain; /* it may take the fast path, and have bundles */
	struct bundling bundling;

	size_t index; /* of the next event */
	size_t next_bundle;
	struct cursor values;
	uint64_t switch_time; /* of the stack switch that it has paused before */
};

/* Call this after setting `payload` and `context`. Another thread may then work on the batch. */
int batch_begin(struct rebuild *rebuild, struct held_batch *held);
/* Returns 0 at the batch's end, 1 before a stack switch that is later than `horizon`, or -1. */
int batch_follow(struct rebuild *rebuild, struct held_batch *held, uint64_t horizon);
/* Waits for any thread that works on the batch, frees it and zeroes it. */
void batch_free(struct held_batch *held);
