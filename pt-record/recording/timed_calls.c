#include "pt-record/recording/timed_calls.h"

#define KEPT_CALLS ((size_t)16384)

int timed_calls_add(struct error *err, struct timed_calls *list, struct capture_call call)
{
	if (list->calls.count == 2 * KEPT_CALLS) {
		ARRAY_REMOVE(&list->calls, 0, KEPT_CALLS);
		list->dropped += KEPT_CALLS;
	}
	return ARRAY_PUSH(err, &list->calls, call);
}

int timed_calls_copy(struct error *err, const struct timed_calls *list, uint64_t from,
		     struct timed_calls *ret)
{
	size_t first = 0;

	while (first < list->calls.count && list->calls.items[first].return_time < from)
		first++;
	ret->dropped = list->dropped + first;
	for (size_t i = first; i < list->calls.count; i++) {
		if (ARRAY_PUSH(err, &ret->calls, list->calls.items[i]) < 0)
			return -1;
	}
	return 0;
}

void timed_calls_forget(struct timed_calls *list, uint64_t time)
{
	list->dropped += ARRAY_DROP_BEFORE(&list->calls, return_time, time);
}

static int compare_entries(const void *a, const void *b)
{
	return compare_u64(((const struct capture_call *)a)->entry_time,
			   ((const struct capture_call *)b)->entry_time);
}

int timed_calls_pack(struct error *err, struct timed_calls *list, uint64_t *written,
		     struct write_batch *batch)
{
	uint64_t end = list->dropped + list->calls.count;

	if (end <= max_u64(*written, list->dropped))
		return 0;
	ARRAY_REMOVE(&list->calls, 0, *written - min_u64(*written, list->dropped));
	ARRAY_SORT(&list->calls, compare_entries);

	struct batch_item item = { { CAPTURE_CALLS, .calls = CAPTURE_LIST_OF(&list->calls) },
				   .owned = list->calls.items };

	*list = (struct timed_calls){ .dropped = end };
	*written = end;
	return write_batch_add(err, batch, item);
}
