#include "common/util/pool.h"

#include <pthread.h>

#include "common/util/array.h"

struct helper {
	struct pool *pool;
	pthread_t thread;
};

struct pool {
	pthread_mutex_t lock;
	pthread_cond_t task_given, task_done;
	struct task *first, **end; /* the list of the tasks that have not begun */
	size_t pending_count, thread_count;
	bool is_closing;
	ARRAY(struct helper) helpers;
};

/* The lock is held before and after. */
static void run_first_task(struct pool *pool, size_t thread)
{
	struct task *task = pool->first;

	pool->first = task->next;
	if (!pool->first)
		pool->end = &pool->first;
	pthread_mutex_unlock(&pool->lock);
	task->run(task, thread);
	pthread_mutex_lock(&pool->lock);
	task->is_pending = false;
	pool->pending_count--;
	pthread_cond_signal(&pool->task_done);
}

static void *run_helper(void *argument)
{
	struct helper *helper = argument;
	struct pool *pool = helper->pool;

	pthread_mutex_lock(&pool->lock);
	while (!pool->is_closing) {
		if (pool->first)
			run_first_task(pool, (size_t)(helper - pool->helpers.items) + 1);
		else
			pthread_cond_wait(&pool->task_given, &pool->lock);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

int pool_create(struct error *err, size_t thread_count, struct pool **ret)
{
	AUTO(pool_destroyp) struct pool *pool = calloc(1, sizeof(*pool));

	if (!pool)
		return error_memory(err);
	pool->end = &pool->first;
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->task_given, NULL);
	pthread_cond_init(&pool->task_done, NULL);
	if (ARRAY_RESERVE(err, &pool->helpers, thread_count) < 0)
		return -1;
	pool->thread_count = thread_count;
	*ret = TAKE(pool);
	return 0;
}

void pool_destroy(struct pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->is_closing = true;
	pthread_cond_broadcast(&pool->task_given);
	pthread_mutex_unlock(&pool->lock);
	ARRAY_EACH(helper, &pool->helpers)
		pthread_join(helper->thread, NULL);
	pthread_mutex_destroy(&pool->lock);
	pthread_cond_destroy(&pool->task_given);
	pthread_cond_destroy(&pool->task_done);
	array_free(&pool->helpers);
	free(pool);
}

static void start_helpers(struct pool *pool)
{
	while (pool->helpers.count + 1 < pool->thread_count) {
		struct helper *helper = &ARRAY_ITEMS(&pool->helpers)[pool->helpers.count];

		helper->pool = pool;
		/* If the system has no more threads to give, fewer do the same work. */
		if (pthread_create(&helper->thread, NULL, run_helper, helper) == 0)
			pool->helpers.count++;
		else
			pool->thread_count = pool->helpers.count + 1;
	}
}

static void give(struct pool *pool, struct task *task, bool is_first)
{
	start_helpers(pool);
	pthread_mutex_lock(&pool->lock);
	struct task **place = is_first ? &pool->first : pool->end;

	task->next = *place;
	task->is_pending = true;
	*place = task;
	if (!task->next)
		pool->end = &task->next;
	pool->pending_count++;
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_signal(&pool->task_given);
}

void pool_give(struct pool *pool, struct task *task)
{
	give(pool, task, false);
}

void pool_give_first(struct pool *pool, struct task *task)
{
	give(pool, task, true);
}

bool pool_is_done(struct pool *pool, const struct task *task)
{
	pthread_mutex_lock(&pool->lock);
	bool is_done = !task->is_pending;

	pthread_mutex_unlock(&pool->lock);
	return is_done;
}

/* NULL stands for all tasks. */
void pool_await(struct pool *pool, const struct task *task)
{
	pthread_mutex_lock(&pool->lock);
	while (task ? task->is_pending : pool->pending_count > 0) {
		if (pool->first)
			run_first_task(pool, 0);
		else
			pthread_cond_wait(&pool->task_done, &pool->lock);
	}
	pthread_mutex_unlock(&pool->lock);
}

void pool_await_all(struct pool *pool)
{
	pool_await(pool, NULL);
}
