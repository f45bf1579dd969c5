#include "pt-record/capture/parcel.h"

static void release(const struct parcel_item *entry)
{
	free(entry->owned);
	if (entry->file)
		elf_file_close(entry->file);
}

int parcel_add(struct error *err, struct parcel *parcel, struct parcel_item entry)
{
	if (ARRAY_PUSH(err, &parcel->items, entry) < 0) {
		release(&entry);
		return -1;
	}
	parcel->size += sizeof(entry);
	return 0;
}

int parcel_add_bytes(struct error *err, struct parcel *parcel, struct capture_item item,
		     struct buffer *bytes)
{
	AUTO(buffer_free) struct buffer taken = *bytes;
	struct span span = buffer_span(&taken);

	*bytes = (struct buffer){ 0 };
	if (buffer_check(err, &taken) < 0)
		return -1;
	if (item.type == CAPTURE_SIDEBAND) {
		item.sideband.sample_type = SIDEBAND_SAMPLE_TYPE;
		item.sideband.records = span;
	} else if (item.type == CAPTURE_MEMORY) {
		item.memory.code = blob_plain(span);
	} else if (item.type == CAPTURE_ATTACHMENT) {
		item.attachment.data = blob_plain(span);
	} else {
		item.trace.data = blob_plain(span);
	}
	parcel->size += span.size;
	return parcel_add(err, parcel, (struct parcel_item){ item, .owned = TAKE(taken.data) });
}

int parcel_join(struct error *err, struct parcel *parcel, struct parcel *from)
{
	if (ARRAY_RESERVE(err, &parcel->items, parcel->items.count + from->items.count) < 0)
		return -1;
	ARRAY_EACH(entry, &from->items)
		parcel->items.items[parcel->items.count++] = *entry;
	parcel->size += from->size;
	from->items.count = 0;
	parcel_free(from);
	return 0;
}

void parcel_free(struct parcel *parcel)
{
	ARRAY_EACH(entry, &parcel->items)
		release(entry);
	array_free(&parcel->items);
	parcel->size = 0;
}
