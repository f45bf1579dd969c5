#include "pt-record/recording/overlap.h"

#include <xxhash.h>

#include "common/pt/psb.h"

struct hashed_segment {
	uint32_t stream;
	uint64_t offset, size;
	XXH128_hash_t hash;
};

static void hashed_snapshot_free(struct hashed_snapshot *snapshot)
{
	array_free(&snapshot->segments);
	map_free(&snapshot->first_by_stream);
}

void overlaps_free(struct overlaps *overlaps)
{
	hashed_snapshot_free(&overlaps->previous);
	hashed_snapshot_free(&overlaps->current);
}

void overlaps_begin_snapshot(struct overlaps *overlaps)
{
	hashed_snapshot_free(&overlaps->previous);
	*overlaps = (struct overlaps){ true, .previous = overlaps->current };
}

static int hash_segments(struct error *err, struct hashed_snapshot *snapshot,
			 const struct capture_trace *trace)
{
	struct span bytes = trace->data.bytes;

	for (size_t start = 0, end; start < bytes.size; start = end) {
		end = psb_find(bytes, start + PSB_SIZE);
		if (ARRAY_PUSH(err, &snapshot->segments,
			       (struct hashed_segment){
				       trace->stream, trace->offset + start, end - start,
				       XXH3_128bits(bytes.data + start, end - start) }) < 0)
			return -1;
	}
	return 0;
}

static bool has_segment(const struct hashed_snapshot *snapshot, size_t index, uint32_t stream)
{
	return index < snapshot->segments.count && snapshot->segments.items[index].stream == stream;
}

/* A snapshot ends in mid-segment, so the old snapshot's last segment may be only the start of a
 * segment of the new one. */
static bool is_repeated(const struct hashed_segment *old, bool is_last,
			const struct hashed_segment *fresh, const uint8_t *fresh_bytes)
{
	if (is_last && old->size < fresh->size)
		return XXH128_isEqual(old->hash, XXH3_128bits(fresh_bytes, old->size));
	return old->size == fresh->size && XXH128_isEqual(old->hash, fresh->hash);
}

static struct overlap find_overlap(const struct overlaps *overlaps,
				   const struct capture_trace *trace, size_t next)
{
	const struct hashed_snapshot *previous = &overlaps->previous, *current = &overlaps->current;
	struct overlap found = { 0 };

	for (size_t i = map_get(&previous->first_by_stream, trace->stream) - 1;
	     has_segment(previous, i, trace->stream) && next < current->segments.count; i++) {
		const struct hashed_segment *old = &previous->segments.items[i];

		if (is_repeated(old, !has_segment(previous, i + 1, trace->stream),
				&current->segments.items[next],
				trace->data.bytes.data + found.size)) {
			found = (struct overlap){ old->offset - found.size,
						  found.size + old->size };
			next++;
		} else if (found.size) {
			break;
		}
	}
	return found;
}

int overlaps_add(struct error *err, struct overlaps *overlaps, const struct capture_trace *trace,
		 struct overlap *ret)
{
	struct hashed_snapshot *current = &overlaps->current;
	size_t first = current->segments.count;

	*ret = (struct overlap){ 0 };
	if (!overlaps->has_snapshots)
		return 0;
	if (hash_segments(err, current, trace) < 0)
		return -1;
	*ret = find_overlap(overlaps, trace, first);
	current->size += trace->data.size;
	if (current->size <= REPEATABLE_SIZE)
		return map_put(err, &current->first_by_stream, trace->stream, first + 1);
	current->segments.count = first;
	return 0;
}
