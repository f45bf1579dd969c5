#include "pt-decode/output/pauses.h"

#include "common/util/sort.h"

enum ring_kind {
	ALL_RINGS,
	RING_OF_CPU,
	RING_OF_THREAD,
	RING_KIND_COUNT
};

static uint64_t ring_key(enum ring_kind kind, uint32_t cpu, uint32_t tid)
{
	return (uint64_t)kind << 32 | (kind == RING_OF_CPU	? cpu
				       : kind == RING_OF_THREAD ? tid
								: 0);
}

int pauses_add(struct error *err, struct pauses *pauses, const struct capture_pause *pause)
{
	enum ring_kind kind = !pause->is_of_one_ring	 ? ALL_RINGS
			      : pause->cpu != UNKNOWN_ID ? RING_OF_CPU
							 : RING_OF_THREAD;
	uint64_t key = ring_key(kind, pause->cpu, pause->tid);

	if (!map_get(&pauses->list_by_ring, key) &&
	    (ARRAY_PUSH(err, &pauses->lists, (pause_list){ 0 }) < 0 ||
	     map_put(err, &pauses->list_by_ring, key, pauses->lists.count) < 0))
		return -1;

	pause_list *list = &pauses->lists.items[map_get(&pauses->list_by_ring, key) - 1];
	size_t at = list->count;

	if (ARRAY_PUSH(err, list, *pause) < 0)
		return -1;
	for (; at && list->items[at - 1].to > pause->to; at--)
		list->items[at] = list->items[at - 1];
	list->items[at] = *pause;
	return 0;
}

/* The first pause that ends after `running.since`, in the list of the thread's ring of that kind.
 * `*end` gets the list's end. Both are NULL if there is no list. */
static const struct capture_pause *first_unfinished(const struct pauses *pauses,
						    enum ring_kind kind,
						    struct running_time running,
						    const struct capture_pause **end)
{
	size_t number = map_get(&pauses->list_by_ring, ring_key(kind, running.cpu, running.tid));

	if (!number)
		return *end = NULL;

	const pause_list *list = &pauses->lists.items[number - 1];
	size_t low = BISECT(i, 0, list->count, list->items[i].to <= running.since);

	*end = list->items + list->count;
	return list->items + low;
}

uint64_t pauses_next_middle(const struct pauses *pauses, struct running_time running)
{
	uint64_t next = running.until;

	for (enum ring_kind kind = 0; pauses->lists.count && kind < RING_KIND_COUNT; kind++) {
		const struct capture_pause *end;

		for (const struct capture_pause *pause =
			     first_unfinished(pauses, kind, running, &end);
		     pause != end && pause->from < next; pause++) {
			uint64_t middle = pause->from + (pause->to - pause->from) / 2;

			if (middle >= running.since)
				next = min_u64(next, middle);
		}
	}
	return next;
}

bool pauses_hide(const struct pauses *pauses, struct running_time running)
{
	if (!running.borders_on_switch)
		return pauses_next_middle(pauses, running) < running.until;
	for (enum ring_kind kind = 0; pauses->lists.count && kind < RING_KIND_COUNT; kind++) {
		const struct capture_pause *end,
			*pause = first_unfinished(pauses, kind, running, &end);

		if (pause != end && pause->from < running.until && running.since < running.until)
			return true;
	}
	return false;
}

void pauses_free(struct pauses *pauses)
{
	ARRAY_EACH(list, &pauses->lists)
		array_free(list);
	array_free(&pauses->lists);
	map_free(&pauses->list_by_ring);
}
