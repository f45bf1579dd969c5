/* Runs tasks on several threads, in the order given. One thread owns the pool. It is thread 0, and
 * runs tasks whenever it waits for one, so a pool of N threads starts N - 1, at its first task. */
#pragma once

#include "common/util/error.h"

/* Put it in the struct that holds the task's data, and set `run`. */
struct task {
	void (*run)(struct task *task, size_t thread);
	struct task *next;
	bool is_pending;
};

struct pool;

int pool_create(struct error *err, size_t thread_count, struct pool **ret);
/* Waits for the tasks that have begun, and drops the rest. NULL is fine. */
void pool_destroy(struct pool *pool);
DEFINE_CLEANUP(struct pool *, pool_destroy)

void pool_give(struct pool *pool, struct task *task);
/* Queues the task ahead of all tasks that have not begun. */
void pool_give_first(struct pool *pool, struct task *task);
/* A task that was never given counts as done. */
bool pool_is_done(struct pool *pool, const struct task *task);
void pool_await(struct pool *pool, const struct task *task);
void pool_await_all(struct pool *pool);
