#include "pt-record/engines/instrument/ring_copies.h"

#define RECORD_SIZE sizeof(struct hook_record)
#define PIECE_RECORDS (4 * TRACE_PIECE_SIZE / RECORD_SIZE)

/* The first record that is later than `time`. If the program has garbled the records' times, the
 * result is useless but harmless. */
static uint64_t first_after(const struct tenants *tenants, const struct arena *arena,
			    const struct ring_state *ring, struct record_range range, uint64_t time)
{
	while (range.first < range.end) {
		uint64_t middle = range.first + (range.end - range.first) / 2;
		uint64_t tsc = SHARED_GET(
			arena_record(&arena->shared, arena_shared_ring(arena, ring), middle)->tsc);

		/* What has just been overwritten was older than all the rest. */
		if (tsc_clock_time(tenants->clock, tsc) <= time ||
		    middle < SHARED_GET(arena_shared_ring(arena, ring)->oldest))
			range.first = middle + 1;
		else
			range.end = middle;
	}
	return range.first;
}

/* Splits the copy into pieces, each within one segment of the clock. If `end_time` is given, the
 * last piece says that the thread has no later record until then, and may be empty. */
static int add_pieces(struct error *err, const struct tenants *tenants,
		      const struct ring_state *ring, uint64_t first, const struct buffer *copy,
		      uint64_t end_time, struct write_batch *batch)
{
	const struct hook_record *records = (const struct hook_record *)copy->data;
	const struct tsc_clock *clock = tenants->clock;
	size_t count = copy->size / RECORD_SIZE, at = 0;

	if (buffer_check(err, copy) < 0)
		return -1;
	end_time = ring->exit_time ? 0 : end_time;
	if (!count && !end_time)
		return 0;
	do {
		struct capture_hooks piece = {
			{ ring->stream, .cpu = UNKNOWN_ID, ring->pid, ring->tid,
			  (first + at) * RECORD_SIZE, .first_time = end_time, end_time },
			*tsc_clock_segment(clock, at < count ? records[at].tsc : 0)
		};
		struct buffer bytes = { 0 };
		size_t end = at;

		while (end < min_u64(count, at + PIECE_RECORDS) &&
		       tsc_clock_segment(clock, records[end].tsc)->tsc == piece.clock.tsc)
			end++;
		if (end > at) {
			piece.trace.first_time = hook_clock_time(&piece.clock, records[at].tsc);
			piece.trace.last_time = hook_clock_time(&piece.clock, records[end - 1].tsc);
			buffer_append(&bytes, records + at, (end - at) * RECORD_SIZE);
		}
		if (end == count && end_time) {
			piece.trace.flags = HOOKS_ARE_COMPLETE;
			piece.trace.last_time = end_time;
		}
		if (write_batch_add_bytes(err, batch,
					  (struct capture_item){ CAPTURE_HOOKS, .hooks = piece },
					  &bytes) < 0)
			return -1;
		at = end;
	} while (at < count);
	return 0;
}

/* Whether a loss is marked from record `first` on. Both ends of a loss are marked, so a loss that
 * has not ended is the last record. */
static bool has_loss_from(const struct buffer *copy, size_t first)
{
	const struct hook_record *records = (const struct hook_record *)copy->data;
	size_t count = copy->size / RECORD_SIZE;

	for (size_t i = min_u64(first, count - 1); i < count; i++) {
		if (hook_record_kind(&records[i]) == HOOKED_LOSS)
			return true;
	}
	return false;
}

static int copy_ring(struct error *err, const struct tenants *tenants, const struct arena *arena,
		     const struct ring_state *ring, struct snapshot *snapshot)
{
	AUTO(buffer_free) struct buffer copy = { 0 };
	struct record_range range = arena_records(arena, ring);
	size_t pieces_before = snapshot->rings.items.count;

	range.end = first_after(tenants, arena, ring, range, snapshot->time);
	range.first =
		first_after(tenants, arena, ring, range, tenants->clock->segments.items->time);
	range.first = max_u64(range.first,
			      range.end - min_u64(range.end, tenants->ring_size / RECORD_SIZE));
	arena_copy(arena, ring, &range, &copy);
	if (!range.end)
		return 0;
	if (add_pieces(err, tenants, ring, range.first, &copy, snapshot->time, &snapshot->rings) <
	    0)
		return -1;
	if (snapshot->rings.items.count == pieces_before)
		return 0;

	struct capture_trace whole = snapshot->rings.items.items[pieces_before].item.trace;
	const struct capture_trigger *hit = &snapshot->hit.trigger;

	if (ring->tid == hit->tid && hit->entry_time)
		snapshot->ran_full_in_call |= has_loss_from(
			&copy,
			first_after(tenants, arena, ring, range, hit->entry_time) - range.first);
	whole.last_time = snapshot->time;
	snapshot_note_ring(snapshot, &whole, range.first != 0, copy.size);
	return 0;
}

/* The rings of one thread, from before and after an exec, come in that order. */
static int compare_streams(const void *a, const void *b)
{
	const struct capture_trace *left = &((const struct batch_item *)a)->item.trace;
	const struct capture_trace *right = &((const struct batch_item *)b)->item.trace;

	return compare_u64(left->stream, right->stream) ?: compare_u64(left->offset, right->offset);
}

int ring_copies_snapshot(struct error *err, const struct tenants *tenants,
			 struct snapshot *snapshot)
{
	ARRAY_EACH(arena, &tenants->arenas) {
		ARENA_EACH_RING(ring, *arena)
		{
			if (ring->is_recorded &&
			    copy_ring(err, tenants, *arena, ring, snapshot) < 0)
				return -1;
		}
	}
	ARRAY_SORT(&snapshot->rings.items, compare_streams);
	return 0;
}

int ring_copies_drain(struct error *err, const struct tenants *tenants, uint64_t end_time)
{
	AUTO(write_batch_free) struct write_batch batch = { 0 };
	AUTO(buffer_free) struct buffer copy = { 0 };

	ARRAY_EACH(arena, &tenants->arenas) {
		ARENA_EACH_RING(ring, *arena)
		{
			struct record_range range = arena_records(*arena, ring);

			range.first = min_u64(max_u64(range.first, ring->drained), range.end);
			if (range.first == range.end && !end_time)
				continue;
			arena_copy(*arena, ring, &range, &copy);
			SHARED_SET(arena_shared_ring(*arena, ring)->tail,
				   ring->drained = range.end);
			if (ring->is_recorded && add_pieces(err, tenants, ring, range.first, &copy,
							    end_time, &batch) < 0)
				return -1;
		}
	}
	ARRAY_SORT(&batch.items, compare_streams);
	return batch.items.count ? recorder_batch(err, tenants->monitor->context.recorder, &batch)
				 : 0;
}
