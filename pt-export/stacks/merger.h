/* A fiber may be parked on one thread and resumed on another, but a stream is in order of time only
 * within a thread. So once a function that switches stacks has run, the batches are spooled, and at
 * the stream's end they are followed with all threads' switches in order. Zero it to start. */
#pragma once

#include "pt-export/stacks/batches.h"

struct batch_queue {
	struct extent_link next;
	uint64_t last_offset;
	struct buffer bytes; /* of the batch in progress */
	struct batch_progress progress;
};

struct merger {
	bool needed;
	size_t functions_seen, edges_seen;
	struct spool spool;
	ARRAY(struct batch_queue) queues; /* by thread */
	ARRAY(struct batch_queue *)
	waiting; /* the threads that have paused before a stack switch */
};

void merger_free(struct merger *merger);
bool merger_is_needed(struct merger *merger, const struct catalog *catalog);
/* `payload` is what the batch was parsed from. */
int merger_add(struct error *err, struct merger *merger, const struct batch_progress *progress,
	       struct span payload);
int merger_follow(struct merger *merger, struct rebuild *rebuild);
