#include "pt-decode/pt/jobs/job_queue.h"

enum {
	JOBS_PER_THREAD = 3
};

struct queued_job {
	struct task task;
	struct job *job;
	struct worker *const *workers;
};

struct job_queue {
	struct pool *pool;
	ARRAY(struct queued_job) ring;
	size_t given, taken;
	ARRAY(struct worker *) workers; /* by thread */
	idle_workers *idle;
};

static struct queued_job *slot(struct job_queue *queue, size_t number)
{
	return &queue->ring.items[number % queue->ring.count];
}

int job_queue_create(struct error *err, const struct settings *settings,
		     struct definitions *definitions, idle_workers *idle, struct job_queue **ret)
{
	AUTO(job_queue_destroyp) struct job_queue *queue = calloc(1, sizeof(*queue));
	size_t count = settings->options.thread_count;

	if (!queue)
		return error_memory(err);
	queue->idle = idle;
	if (ARRAY_EXTEND(err, &queue->ring, count > 1 ? JOBS_PER_THREAD * count : 1) < 0 ||
	    ARRAY_EXTEND(err, &queue->workers, count) < 0)
		return -1;
	ARRAY_EACH(worker, &queue->workers) {
		if (worker_hire(err, idle, settings, definitions, worker) < 0)
			return -1;
	}
	if (pool_create(err, count, &queue->pool) < 0)
		return -1;
	*ret = TAKE(queue);
	return 0;
}

void job_queue_destroy(struct job_queue *queue)
{
	if (!queue)
		return;
	pool_destroy(queue->pool);
	ARRAY_EACH(worker, &queue->workers)
		worker_dismiss(*worker, queue->idle);
	while (queue->taken < queue->given)
		job_release(slot(queue, queue->taken++)->job);
	array_free(&queue->ring);
	array_free(&queue->workers);
	free(queue);
}

static void expand_piece(struct task *task, size_t thread)
{
	struct packed_piece *piece = (struct packed_piece *)task;
	struct error ignored;

	(void)thread;
	/* A piece that fails stays compressed, and fails again later, where the error can be
	 * reported. */
	if (blob_append(&ignored, piece->trace.data, &piece->plain) == 0)
		piece->trace.data = blob_plain(buffer_span(&piece->plain));
}

void job_queue_expand(struct job_queue *queue, struct packed_piece *pieces, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		pieces[i].task.run = expand_piece;
		pool_give_first(queue->pool, &pieces[i].task);
	}
	for (size_t i = 0; i < count; i++)
		pool_await(queue->pool, &pieces[i].task);
}

bool job_queue_is_full(const struct job_queue *queue)
{
	return queue->given - queue->taken == queue->ring.count;
}

static void run_job(struct task *task, size_t thread)
{
	struct queued_job *queued = (struct queued_job *)task;

	worker_run(queued->workers[thread], queued->job);
}

void job_queue_give(struct job_queue *queue, struct job *job)
{
	struct queued_job *queued = slot(queue, queue->given++);

	*queued = (struct queued_job){ { .run = run_job }, job, queue->workers.items };
	pool_give(queue->pool, &queued->task);
}

struct job *job_queue_take(struct job_queue *queue, bool waits)
{
	struct queued_job *oldest = slot(queue, queue->taken);

	if (queue->taken == queue->given || (!waits && !pool_is_done(queue->pool, &oldest->task)))
		return NULL;
	pool_await(queue->pool, &oldest->task);
	queue->taken++;
	return oldest->job;
}
