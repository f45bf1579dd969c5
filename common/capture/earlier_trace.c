#include "common/capture/earlier_trace.h"

struct kept_piece {
	uint64_t offset;
	struct buffer bytes;
	uint32_t size; /* once decompressed */
	bool is_compressed;
	size_t older; /* the stream's previous piece, as an index plus one */
};

static void snapshot_trace_clear(struct snapshot_trace *snapshot)
{
	ARRAY_EACH(piece, &snapshot->pieces)
		buffer_free(&piece->bytes);
	array_free(&snapshot->pieces);
	map_free(&snapshot->newest_by_stream);
	snapshot->size = 0;
}

void earlier_trace_clear(struct earlier_trace *earlier)
{
	snapshot_trace_clear(&earlier->previous);
	snapshot_trace_clear(&earlier->current);
	buffer_free(&earlier->joined);
	earlier->has_snapshots = false;
}

static int keep(struct error *err, struct snapshot_trace *snapshot,
		const struct capture_trace *trace)
{
	snapshot->size += trace->data.size;
	if (!trace->data.size || snapshot->size > REPEATABLE_SIZE)
		return 0;
	if (ARRAY_PUSH(err, &snapshot->pieces,
		       (struct kept_piece){
			       .offset = trace->offset,
			       .size = trace->data.size,
			       .is_compressed = trace->data.compressed,
			       .older = map_get(&snapshot->newest_by_stream, trace->stream) }) < 0)
		return -1;
	struct buffer *bytes = &ARRAY_LAST(&snapshot->pieces).bytes;

	buffer_append(bytes, trace->data.bytes.data, trace->data.bytes.size);
	return buffer_check(err, bytes) < 0 ? -1
					    : map_put(err, &snapshot->newest_by_stream,
						      trace->stream, snapshot->pieces.count);
}

static int expand(struct error *err, struct kept_piece *piece)
{
	AUTO(buffer_free) struct buffer plain = { 0 };
	struct buffer packed = piece->bytes;

	if (!piece->is_compressed)
		return 0;
	if (blob_append(err, (struct blob){ buffer_span(&packed), piece->size, true }, &plain) < 0)
		return -1;
	piece->bytes = plain;
	piece->is_compressed = false;
	plain = packed;
	return 0;
}

/* Fills `into` from its end backwards, as far as the bytes are known. `missing` gets the number of
 * bytes that are not. */
static int copy_repeated(struct error *err, struct snapshot_trace *previous,
			 const struct capture_repeat *repeat, uint8_t *into, size_t *missing)
{
	*missing = repeat->size;
	for (size_t number = map_get(&previous->newest_by_stream, repeat->rest.stream);
	     number && *missing;) {
		struct kept_piece *piece = &previous->pieces.items[number - 1];
		uint64_t last = repeat->from + (*missing - 1) - piece->offset;

		number = piece->older;
		if (last >= piece->size)
			continue;
		if (expand(err, piece) < 0)
			return err->status == EXIT_DAMAGED ? 0 : -1;
		size_t count = min_u64(*missing, last + 1);

		*missing -= count;
		memcpy(into + *missing, piece->bytes.data + (last + 1 - count), count);
	}
	return 0;
}

static int make_whole(struct error *err, struct earlier_trace *earlier, struct capture_item *item)
{
	const struct capture_repeat repeat = item->repeat;
	size_t size = (size_t)repeat.size + repeat.rest.data.size, missing;

	earlier->joined.size = 0;
	uint8_t *bytes = buffer_reserve(&earlier->joined, size + 1);

	if (!bytes)
		return error_memory(err);
	if (copy_repeated(err, &earlier->previous, &repeat, bytes, &missing) < 0)
		return -1;
	if (blob_expand_into(err, repeat.rest.data, bytes + repeat.size) < 0) {
		if (err->status != EXIT_DAMAGED)
			return -1;
		missing = size;
	}
	*item = (struct capture_item){ CAPTURE_TRACE, .trace = repeat.rest };
	item->trace.offset += missing;
	item->trace.data = blob_plain((struct span){ bytes + missing, size - missing });
	return missing > 0;
}

int earlier_trace_take(struct error *err, struct earlier_trace *earlier, struct capture_item *item)
{
	int result = item->type == CAPTURE_REPEAT ? make_whole(err, earlier, item) : 0;

	if (item->type == CAPTURE_SNAPSHOT) {
		snapshot_trace_clear(&earlier->previous);
		earlier->previous = earlier->current;
		earlier->current = (struct snapshot_trace){ 0 };
		earlier->has_snapshots = true;
	}
	if (item->type == CAPTURE_TRACE && earlier->has_snapshots &&
	    keep(err, &earlier->current, &item->trace) < 0)
		return -1;
	return result;
}
