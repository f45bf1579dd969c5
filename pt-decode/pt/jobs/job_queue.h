/* Runs jobs on several threads, and hands them back in the order in which they were given. */
#pragma once

#include "common/util/pool.h"
#include "pt-decode/pt/jobs/worker.h"

struct job_queue;

/* With one thread, the caller does the work. `idle` may be NULL. */
int job_queue_create(struct error *err, const struct settings *settings,
		     struct definitions *definitions, idle_workers *idle, struct job_queue **ret);
void job_queue_destroy(struct job_queue *queue);
DEFINE_CLEANUP(struct job_queue *, job_queue_destroy)

struct packed_piece {
	struct task task;
	struct capture_trace trace;
	struct buffer packed, plain;
};

/* Decompresses the pieces on all threads, ahead of any job, so that decompression does not hold the
 * workers up. */
void job_queue_expand(struct job_queue *queue, struct packed_piece *pieces, size_t count);

bool job_queue_is_full(const struct job_queue *queue);
/* Takes ownership of the job. The queue must not be full. */
void job_queue_give(struct job_queue *queue, struct job *job);
/* Returns the oldest job once it is done. Returns NULL if there is none, or if it is not done and
 * `waits` is false. */
struct job *job_queue_take(struct job_queue *queue, bool waits);
