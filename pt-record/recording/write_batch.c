#include "pt-record/recording/write_batch.h"

#include "common/io/truncation.h"

static void release(const struct batch_item *entry)
{
	free(entry->owned);
	old_names_destroy(entry->old_names);
	if (!entry->file)
		return;
	truncation_forget(entry->file->bytes);
	elf_file_close(entry->file);
}

int write_batch_add(struct error *err, struct write_batch *batch, struct batch_item entry)
{
	if (ARRAY_PUSH(err, &batch->items, entry) < 0) {
		release(&entry);
		return -1;
	}
	batch->size += sizeof(entry);
	return 0;
}

int write_batch_add_bytes(struct error *err, struct write_batch *batch, struct capture_item item,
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
	} else if (item.type == CAPTURE_SAMPLES) {
		item.samples.records = span;
	} else if (item.type == CAPTURE_WAKEUPS || item.type == CAPTURE_NOTES) {
		item.wakeups.entries = span;
	} else if (item.type == CAPTURE_HISTOGRAM) {
		item.histogram.buckets =
			(struct capture_list){ sizeof(struct capture_bucket), span };
	} else if (item.type == CAPTURE_MEMORY) {
		item.memory.code = blob_plain(span);
	} else if (item.type == CAPTURE_ATTACHMENT) {
		item.attachment.data = blob_plain(span);
	} else {
		item.trace.data = blob_plain(span);
	}
	batch->size += span.size;
	return write_batch_add(err, batch, (struct batch_item){ item, .owned = TAKE(taken.data) });
}

int write_batch_join(struct error *err, struct write_batch *batch, struct write_batch *from)
{
	if (ARRAY_RESERVE(err, &batch->items, batch->items.count + from->items.count) < 0)
		return -1;
	ARRAY_EACH(entry, &from->items)
		batch->items.items[batch->items.count++] = *entry;
	batch->size += from->size;
	from->items.count = 0;
	write_batch_free(from);
	return 0;
}

void write_batch_free(struct write_batch *batch)
{
	ARRAY_EACH(entry, &batch->items)
		release(entry);
	array_free(&batch->items);
	batch->size = 0;
}
