#include "pt-decode/pt/jobs/pool.h"

enum {
	JOBS_PER_THREAD = 3
};

struct helper {
	struct pool *pool;
	struct worker *worker;
	pthread_t thread;
	bool is_running;
};

struct pool {
	pthread_mutex_t lock;
	pthread_cond_t job_given, job_done;
	bool is_closing;
	ARRAY(struct job *) ring;
	size_t given, started, taken;
	struct packed_piece *pieces;
	size_t piece_count, pieces_started, pieces_done;
	/* The first is the caller, which decodes while it waits, so that N threads are busy. */
	ARRAY(struct helper) helpers;
	idle_workers *idle;
};

static struct job **slot(struct pool *pool, size_t number)
{
	return &pool->ring.items[number % pool->ring.count];
}

/* The lock is held before and after. */
static void run_next_job(struct pool *pool, struct worker *worker)
{
	struct job *job = *slot(pool, pool->started++);

	pthread_mutex_unlock(&pool->lock);
	worker_run(worker, job);
	pthread_mutex_lock(&pool->lock);
	job->is_done = true;
}

static __attribute__((noinline)) void expand_piece(struct packed_piece *piece)
{
	struct error ignored;

	/* A piece that fails stays as it is, and fails again where that can be reported. */
	if (blob_append(&ignored, piece->trace.data, &piece->plain) == 0)
		piece->trace.data = blob_plain(buffer_span(&piece->plain));
}

/* The lock is held before and after. */
static void expand_next_piece(struct pool *pool)
{
	struct packed_piece *piece = &pool->pieces[pool->pieces_started++];

	pthread_mutex_unlock(&pool->lock);
	expand_piece(piece);
	pthread_mutex_lock(&pool->lock);
	pool->pieces_done++;
}

static void *run_helper(void *argument)
{
	struct helper *helper = argument;
	struct pool *pool = helper->pool;

	pthread_mutex_lock(&pool->lock);
	while (!pool->is_closing) {
		if (pool->pieces_started < pool->piece_count)
			expand_next_piece(pool);
		else if (pool->started < pool->given)
			run_next_job(pool, helper->worker);
		else
			pthread_cond_wait(&pool->job_given, &pool->lock);
		pthread_cond_signal(&pool->job_done);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

int pool_create(struct error *err, const struct settings *settings, struct definitions *definitions,
		idle_workers *idle, struct pool **ret)
{
	AUTO(pool_destroyp) struct pool *pool = calloc(1, sizeof(*pool));
	size_t count = settings->options.thread_count;

	if (!pool)
		return error_memory(err);
	pool->idle = idle;
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->job_given, NULL);
	pthread_cond_init(&pool->job_done, NULL);
	if (ARRAY_EXTEND(err, &pool->ring, count > 1 ? JOBS_PER_THREAD * count : 1) < 0 ||
	    ARRAY_EXTEND(err, &pool->helpers, count) < 0)
		return -1;
	ARRAY_EACH(helper, &pool->helpers) {
		helper->pool = pool;
		if (worker_hire(err, idle, settings, definitions, &helper->worker) < 0)
			return -1;
		/* If the system has no more threads to give, fewer do the same work. */
		helper->is_running = helper > pool->helpers.items &&
				     pthread_create(&helper->thread, NULL, run_helper, helper) == 0;
	}
	*ret = TAKE(pool);
	return 0;
}

void pool_destroy(struct pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->is_closing = true;
	pthread_cond_broadcast(&pool->job_given);
	pthread_mutex_unlock(&pool->lock);
	ARRAY_EACH(helper, &pool->helpers) {
		if (helper->is_running)
			pthread_join(helper->thread, NULL);
		worker_dismiss(helper->worker, pool->idle);
	}
	while (pool->taken < pool->given)
		job_release(*slot(pool, pool->taken++));
	pthread_mutex_destroy(&pool->lock);
	pthread_cond_destroy(&pool->job_given);
	pthread_cond_destroy(&pool->job_done);
	array_free(&pool->ring);
	array_free(&pool->helpers);
	free(pool);
}

void pool_expand(struct pool *pool, struct packed_piece *pieces, size_t count)
{
	pthread_mutex_lock(&pool->lock);
	pool->pieces = pieces;
	pool->piece_count = count;
	pool->pieces_started = pool->pieces_done = 0;
	pthread_cond_broadcast(&pool->job_given);
	while (pool->pieces_done < count) {
		if (pool->pieces_started < count)
			expand_next_piece(pool);
		else
			pthread_cond_wait(&pool->job_done, &pool->lock);
	}
	pthread_mutex_unlock(&pool->lock);
}

bool pool_is_full(const struct pool *pool)
{
	return pool->given - pool->taken == pool->ring.count;
}

void pool_give(struct pool *pool, struct job *job)
{
	pthread_mutex_lock(&pool->lock);
	*slot(pool, pool->given++) = job;
	pthread_cond_signal(&pool->job_given);
	pthread_mutex_unlock(&pool->lock);
}

struct job *pool_take(struct pool *pool, bool waits)
{
	if (pool->taken == pool->given)
		return NULL;
	struct job *oldest = *slot(pool, pool->taken);

	pthread_mutex_lock(&pool->lock);
	while (waits && !oldest->is_done) {
		if (pool->started < pool->given)
			run_next_job(pool, pool->helpers.items[0].worker);
		else
			pthread_cond_wait(&pool->job_done, &pool->lock);
	}
	bool is_done = oldest->is_done;

	pthread_mutex_unlock(&pool->lock);
	pool->taken += is_done;
	return is_done ? oldest : NULL;
}
