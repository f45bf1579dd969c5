/* Runs jobs on several threads, and hands them back in the order in which they were given. */
#pragma once

#include "pt-decode/pt/jobs/worker.h"

struct pool;

/* With one thread, the caller does the work. `idle` may be NULL. */
int pool_create(struct error *err, const struct settings *settings, struct definitions *definitions,
		idle_workers *idle, struct pool **ret);
void pool_destroy(struct pool *pool);
DEFINE_CLEANUP(struct pool *, pool_destroy)

struct packed_piece {
	struct capture_trace trace;
	struct buffer packed, plain;
};

/* Decompresses the pieces on all threads, ahead of any job, so that reading does not limit them. */
void pool_expand(struct pool *pool, struct packed_piece *pieces, size_t count);

bool pool_is_full(const struct pool *pool);
/* Takes over the job. The pool must not be full. */
void pool_give(struct pool *pool, struct job *job);
/* The oldest job, once it is done. NULL if there is none, or if it is not done and not `waits`. */
struct job *pool_take(struct pool *pool, bool waits);
