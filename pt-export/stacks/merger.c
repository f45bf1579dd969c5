#include "pt-export/stacks/merger.h"

#include "pt-export/stacks/slow_calls.h"

/* A batch in the spool: this header, then the batch's payload. */
struct queued_batch {
	struct extent_link next;
	uint32_t damage_count, thread_name;
};

void merger_free(struct merger *merger)
{
	ARRAY_EACH(queue, &merger->queues)
		buffer_free(&queue->bytes);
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

int merger_add(struct error *err, struct merger *merger, const struct batch_progress *progress,
	       struct span payload)
{
	struct queued_batch header = { .damage_count = progress->damage_count,
				       progress->thread_name };
	struct extent_link link = { spool_append(&merger->spool, &header, sizeof(header)),
				    payload.size };
	size_t thread = progress->batch.header.thread;

	spool_append(&merger->spool, payload.data, payload.size);
	if (ARRAY_EXTEND(err, &merger->queues, thread + 1) < 0)
		return -1;

	struct batch_queue *queue = &merger->queues.items[thread];

	if (queue->next.size)
		spool_overwrite(&merger->spool, queue->last_offset, &link, sizeof(link));
	else
		queue->next = link;
	queue->last_offset = link.offset;
	return spool_check(err, &merger->spool);
}

static int load_batch(struct error *err, struct merger *merger, struct batch_queue *queue)
{
	struct extent_link link = queue->next;
	uint8_t *payload = buffer_reserve(&queue->bytes, link.size);
	struct queued_batch header;

	if (!payload)
		return error_memory(err);
	spool_read(&merger->spool, link.offset, &header, sizeof(header));
	spool_read(&merger->spool, link.offset + sizeof(header), payload, link.size);
	queue->next = header.next;
	queue->progress = (struct batch_progress){ .damage_count = header.damage_count,
						   .thread_name = header.thread_name };
	batch_parse((struct span){ payload, link.size }, &queue->progress.batch);
	return spool_check(err, &merger->spool);
}

/* Follows a thread up to its first switch after `horizon`, where it waits. */
static int advance(struct merger *merger, struct rebuild *rebuild, struct batch_queue *queue,
		   uint64_t horizon)
{
	int waits;

	while (!(waits = batch_follow(rebuild, &queue->progress, horizon)) && queue->next.size)
		if (load_batch(rebuild->err, merger, queue) < 0)
			return -1;
	if (!waits)
		buffer_free(&queue->bytes);
	return waits <= 0 ? waits : ARRAY_PUSH(rebuild->err, &merger->waiting, queue);
}

static struct batch_queue **earliest(const struct merger *merger)
{
	struct batch_queue **found = merger->waiting.items;

	ARRAY_EACH(queue, &merger->waiting)
		if ((*queue)->progress.switch_time < (*found)->progress.switch_time)
			found = queue;
	return found;
}

/* Leaves each queue at its start. */
static int find_slow_calls(struct merger *merger, struct rebuild *rebuild)
{
	AUTO(slow_call_scan_free) struct slow_call_scan scan = { 0 };

	if (!merger->needed || !slow_calls_begin_scan(&scan, rebuild->catalog))
		return 0;
	ARRAY_EACH(queue, &merger->queues) {
		struct extent_link first = queue->next;

		while (queue->next.size)
			if (load_batch(rebuild->err, merger, queue) < 0 ||
			    slow_calls_scan(rebuild, &scan, &queue->progress.batch) < 0)
				return -1;
		buffer_free(&queue->bytes);
		*queue = (struct batch_queue){ .next = first };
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
		struct batch_queue **slot = earliest(merger), *queue = *slot;

		*slot = merger->waiting.items[--merger->waiting.count];
		if (advance(merger, rebuild, queue,
			    merger->waiting.count ? (*earliest(merger))->progress.switch_time
						  : UINT64_MAX) < 0)
			return -1;
	}
	return 0;
}
