/* A fiber may be parked on one thread and resumed on another, but a stream is in order of time only
 * within a thread. So once a function that switches stacks has run, the merger spools the batches.
 * At the stream's end it follows them with all threads' switches in order of time. Zero a merger to
 * start. */
#pragma once

#include "pt-export/stacks/batches.h"

struct batch_queue {
	struct extent_link next;
	uint64_t last_offset;
	/* One batch is followed while the other is bundled. */
	struct held_batch held[2];
	size_t loaded, followed;
};

struct merger {
	bool needed;
	size_t functions_seen, edges_seen;
	struct spool spool;
	ARRAY(struct batch_queue) queues; /* by thread */
	/* The threads that have paused before a stack switch. */
	ARRAY(struct batch_queue *) waiting;
};

void merger_free(struct merger *merger);
bool merger_is_needed(struct merger *merger, const struct catalog *catalog);
int merger_add(struct error *err, struct merger *merger, uint32_t thread, struct span payload,
	       struct batch_context context);
int merger_follow(struct merger *merger, struct rebuild *rebuild);
