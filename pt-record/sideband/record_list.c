#include "pt-record/sideband/record_list.h"

int record_list_add(struct error *err, struct record_list *list,
		    const struct sideband_record *record, uint64_t sequence)
{
	size_t offset = list->bytes.size;

	if (record->raw.size)
		buffer_append(&list->bytes, record->raw.data, record->raw.size);
	else if (!sideband_encode(&list->bytes, record))
		return 0;
	if (buffer_check(err, &list->bytes) < 0)
		return -1;
	return ARRAY_PUSH(err, &list->records,
			  (struct listed_record){ record->time, sequence, offset,
						  list->bytes.size - offset });
}

static int compare_records(const void *left, const void *right)
{
	const struct listed_record *a = left, *b = right;

	return compare_u64(a->time, b->time)
		       ?: compare_u64(a->sequence, b->sequence) ?: compare_u64(a->offset, b->offset);
}

void record_list_sort(struct record_list *list)
{
	size_t sorted = 1;

	/* The records of a single ring are in order already. */
	while (sorted < list->records.count &&
	       compare_records(&list->records.items[sorted - 1], &list->records.items[sorted]) < 0)
		sorted++;
	if (sorted < list->records.count)
		ARRAY_SORT(&list->records, compare_records);
}

struct sideband_record record_list_get(const struct record_list *list,
				       const struct listed_record *listed)
{
	struct cursor bytes =
		cursor_within(buffer_span(&list->bytes), listed->offset, listed->size);
	struct sideband_record record = { 0 };

	sideband_next(&bytes, SIDEBAND_SAMPLE_TYPE, &record);
	return record;
}

void record_list_drop_front(struct record_list *list, size_t count)
{
	size_t left = list->records.count - count;
	size_t dropped_bytes = left ? list->records.items[count].offset : list->bytes.size;

	buffer_drop_front(&list->bytes, dropped_bytes);
	for (size_t i = 0; i < left; i++) {
		list->records.items[i] = list->records.items[count + i];
		list->records.items[i].offset -= dropped_bytes;
	}
	list->records.count = left;
}

void record_list_clear(struct record_list *list)
{
	list->bytes.size = 0;
	list->records.count = 0;
}

void record_list_free(struct record_list *list)
{
	buffer_free(&list->bytes);
	array_free(&list->records);
}
