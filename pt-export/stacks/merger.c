#include "pt-export/stacks/merger.h"

#include "pt-export/stacks/slow_calls.h"

/* A batch in the spool: this header, then the batch's payload. */
struct queued_batch {
	struct extent_link next;
	struct batch_context context;
};

static void free_batches(struct batch_queue *queue)
{
	for (size_t i = 0; i < COUNT_OF(queue->held); i++)
		batch_free(&queue->held[i]);
}

void merger_free(struct merger *merger)
{
	ARRAY_EACH(queue, &merger->queues)
		free_batches(queue);
	array_free(&merger->queues);
	array_free(&merger->waiting);
	spool_free(&merger->spool);
}

bool merger_is_needed(struct merger *merger, const struct catalog *catalog)
{
	while (!merger->needed && merger->functions_seen < catalog->functions.count)
		merger->needed = catalog->functions.items[merger->functions_seen++].flags &
				 FUNCTION_SWITCHES_STACKS;
	while (!merger->needed && merger->edges_seen < catalog->edges.count)
		merger->needed = catalog->edges.items[merger->edges_seen++].flags & EDGE_SWITCHES;
	return merger->needed;
}

int merger_add(struct error *err, struct merger *merger, uint32_t thread, struct span payload,
	       struct batch_context context)
{
	struct queued_batch header = { .context = context };
	struct extent_link link = { spool_append(&merger->spool, &header, sizeof(header)),
				    payload.size };

	spool_append(&merger->spool, payload.data, payload.size);
	if (ARRAY_EXTEND(err, &merger->queues, (size_t)thread + 1) < 0)
		return -1;

	struct batch_queue *queue = &merger->queues.items[thread];

	if (queue->next.size)
		spool_overwrite(&merger->spool, queue->last_offset, &link, sizeof(link));
	else
		queue->next = link;
	queue->last_offset = link.offset;
	return spool_check(err, &merger->spool);
}

/* Reads the batch that `next` leads to, and moves `next` on. */
static int read_batch(struct error *err, struct merger *merger, struct extent_link *next,
		      struct held_batch *held)
{
	struct queued_batch header;

	held->payload.size = 0;
	if (!buffer_reserve(&held->payload, next->size))
		return error_memory(err);
	spool_read(&merger->spool, next->offset, &header, sizeof(header));
	spool_read(&merger->spool, next->offset + sizeof(header), held->payload.data, next->size);
	held->payload.size = next->size;
	held->context = header.context;
	*next = header.next;
	return spool_check(err, &merger->spool);
}

static struct held_batch *slot(struct batch_queue *queue, size_t number)
{
	return &queue->held[number % COUNT_OF(queue->held)];
}

static int load_batches(struct merger *merger, struct rebuild *rebuild, struct batch_queue *queue)
{
	while (queue->next.size && queue->loaded - queue->followed < COUNT_OF(queue->held)) {
		struct held_batch *held = slot(queue, queue->loaded++);

		if (read_batch(rebuild->err, merger, &queue->next, held) < 0 ||
		    batch_begin(rebuild, held) < 0)
			return -1;
	}
	return 0;
}

/* Follows a thread up to its first switch after `horizon`, and adds it to `waiting` there. */
static int advance(struct merger *merger, struct rebuild *rebuild, struct batch_queue *queue,
		   uint64_t horizon)
{
	for (; queue->next.size || queue->followed < queue->loaded; queue->followed++) {
		int waits = load_batches(merger, rebuild, queue) < 0
				    ? -1
				    : batch_follow(rebuild, slot(queue, queue->followed), horizon);

		if (waits)
			return waits < 0 ? -1 : ARRAY_PUSH(rebuild->err, &merger->waiting, queue);
	}
	free_batches(queue);
	return 0;
}

static uint64_t switch_time(struct batch_queue *queue)
{
	return slot(queue, queue->followed)->switch_time;
}

static struct batch_queue **earliest(const struct merger *merger)
{
	struct batch_queue **found = merger->waiting.items;

	ARRAY_EACH(queue, &merger->waiting)
		if (switch_time(*queue) < switch_time(*found))
			found = queue;
	return found;
}

static int find_slow_calls(struct merger *merger, struct rebuild *rebuild)
{
	AUTO(slow_call_scan_free) struct slow_call_scan scan = { 0 };
	AUTO(batch_free) struct held_batch held = { 0 };

	if (!merger->needed || !slow_calls_begin_scan(&scan, rebuild->catalog))
		return 0;
	ARRAY_EACH(queue, &merger->queues) {
		for (struct extent_link next = queue->next; next.size;) {
			if (read_batch(rebuild->err, merger, &next, &held) < 0)
				return -1;
			batch_parse(buffer_span(&held.payload), &held.batch);
			if (slow_calls_scan(rebuild, &scan, &held.batch) < 0)
				return -1;
		}
	}
	slow_calls_finish_scan(rebuild, &scan);
	return 0;
}

int merger_follow(struct merger *merger, struct rebuild *rebuild)
{
	if (find_slow_calls(merger, rebuild) < 0)
		return -1;
	ARRAY_EACH(queue, &merger->queues)
		if (advance(merger, rebuild, queue, 0) < 0)
			return -1;
	while (merger->waiting.count) {
		struct batch_queue **first = earliest(merger), *queue = *first;

		*first = merger->waiting.items[--merger->waiting.count];
		if (advance(merger, rebuild, queue,
			    merger->waiting.count ? switch_time(*earliest(merger)) : UINT64_MAX) <
		    0)
			return -1;
	}
	return 0;
}
