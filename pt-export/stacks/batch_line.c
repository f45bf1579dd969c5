#include "pt-export/stacks/batch_line.h"

/* Enough batches to keep the other threads busy while one is stalled in a page fault. */
#define LEAST_BATCHES 24
#define BATCHES_PER_HELPER 4

void batch_line_free(struct batch_line *line)
{
	ARRAY_EACH(held, &line->ring)
		batch_free(held);
	array_free(&line->ring);
}

static struct held_batch *slot(const struct batch_line *line, size_t number)
{
	return &line->ring.items[number % line->ring.count];
}

static int follow_first(struct batch_line *line, struct rebuild *rebuild)
{
	return batch_follow(rebuild, slot(line, line->followed++), UINT64_MAX);
}

int batch_line_follow_all(struct batch_line *line, struct rebuild *rebuild)
{
	while (line->followed < line->added)
		if (follow_first(line, rebuild) < 0)
			return -1;
	return 0;
}

int batch_line_add(struct batch_line *line, struct rebuild *rebuild, struct span payload,
		   struct batch_context context)
{
	size_t helpers = rebuild->options.thread_count - 1;

	if (ARRAY_EXTEND(rebuild->err, &line->ring,
			 LEAST_BATCHES * !!helpers + 1 + BATCHES_PER_HELPER * helpers) < 0)
		return -1;

	struct held_batch *held = slot(line, line->added++);

	held->context = context;
	held->payload.size = 0;
	buffer_append(&held->payload, payload.data, payload.size);
	if (buffer_check(rebuild->err, &held->payload) < 0 || batch_begin(rebuild, held) < 0)
		return -1;
	/* Some locations have no names yet. A name that arrived while the batch waited would change
	 * its labels, and so make the result depend on timing. */
	if (rebuild->catalog->places.count < rebuild->catalog->locations.count)
		return batch_line_follow_all(line, rebuild);
	while (line->followed < line->added &&
	       (line->added - line->followed == line->ring.count ||
		bundling_is_ready(&slot(line, line->followed)->bundling)))
		if (follow_first(line, rebuild) < 0)
			return -1;
	return 0;
}
