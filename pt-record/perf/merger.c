#include "pt-record/perf/merger.h"

static int drain_all(struct error *err, struct ring_merger *merger, struct record_list *records)
{
	ARRAY_EACH(ring, &merger->rings) {
		size_t first = records->records.count;

		if (ring_drain(err, *ring, records) < 0)
			return -1;
		if ((*ring)->was_full && records->records.count > first)
			merger->full_since = min_u64(merger->full_since ?: UINT64_MAX,
						     ARRAY_LAST(&records->records).time);
	}
	return 0;
}

/* While one ring is read, a thread may write to it and then to the next. So the rings are read
 * twice, and records that are newer than everything in the first reading wait for the next call. */
int merger_collect(struct error *err, struct ring_merger *merger)
{
	struct record_list emptied = merger->ready;
	struct record_list *all = &merger->ready;
	uint64_t settled = 0;

	merger->ready = merger->waiting;
	merger->waiting = emptied;
	record_list_clear(&merger->waiting);
	if (drain_all(err, merger, all) < 0)
		return -1;
	ARRAY_EACH(listed, &all->records)
		settled = max_u64(settled, listed->time);
	if (drain_all(err, merger, all) < 0)
		return -1;
	record_list_sort(all);

	size_t count = all->records.count;

	while (count && all->records.items[count - 1].time > settled)
		count--;
	for (size_t i = count; i < all->records.count; i++) {
		struct sideband_record record = record_list_get(all, &all->records.items[i]);

		record.time = all->records.items[i].time;
		if (record_list_add(err, &merger->waiting, &record, 0) < 0)
			return -1;
	}
	all->records.count = count;
	return 0;
}

void merger_free(struct ring_merger *merger)
{
	array_free(&merger->rings);
	record_list_free(&merger->waiting);
	record_list_free(&merger->ready);
}
