#include "pt-record/recording/sample_ring.h"

#include "pt-record/system/memory_limit.h"

#define BLOCK_SIZE (64 * KIB)
#define FEWEST_BLOCKS 8
/* Used without a limit from the user. USUAL_SIZE is kept for open calls that are older than the
 * window. LARGEST_SIZE is never exceeded. */
#define USUAL_SIZE (32 * MIB)
#define LARGEST_SIZE (512 * MIB)
#define WAKEUP_LIMIT (1U << 19)
#define NOTE_LIMIT (1U << 17)

void sample_ring_init(struct sample_ring *ring, uint64_t window, size_t size_limit)
{
	*ring = (struct sample_ring){ size_limit, min_u64(LARGEST_SIZE, memory_limit() / 8),
				      .window = window };
}

static void forget_old_stack(struct sample_ring *ring, uint32_t tid)
{
	free((void *)map_get(&ring->old_stacks, tid));
	map_remove(&ring->old_stacks, tid);
}

int sample_ring_note(struct error *err, struct sample_ring *ring,
		     const struct sideband_record *record)
{
	if (record->tid == IDLE_TID || record->tid == OTHER_PROCESSES)
		return 0;
	return waits_apply(err, &ring->waits, record);
}

/* Saves a switch sample that is being overwritten, since its thread may wait for longer than the
 * ring reaches. */
static int keep_old_stack(struct error *err, struct sample_ring *ring,
			  const struct packed_sample *sample)
{
	if (sample->cause != SAMPLE_SWITCH)
		return 0;

	const struct packed_sample *kept =
		(struct packed_sample *)map_get(&ring->old_stacks, sample->tid);

	if (kept && kept->time > sample->time)
		return 0;

	AUTO(free_memory) void *copy = malloc(sample->size);

	if (!copy)
		return error_memory(err);
	memcpy(copy, sample, sample->size);
	forget_old_stack(ring, sample->tid);
	if (map_put(err, &ring->old_stacks, sample->tid, (uintptr_t)copy) < 0)
		return -1;
	copy = NULL;
	return 0;
}

static int overwrite_oldest(struct error *err, struct sample_ring *ring)
{
	AUTO(buffer_free) struct buffer oldest = ring->blocks.items[0].packed;

	ring->overwritten_until = max_u64(ring->overwritten_until, ring->blocks.items[0].last_time);
	ring->size -= oldest.size;
	ARRAY_REMOVE(&ring->blocks, 0, 1);
	for (const struct packed_sample *sample = NULL;
	     (sample = packed_sample_next(&oldest, sample));) {
		if (keep_old_stack(err, ring, sample) < 0)
			return -1;
	}
	return 0;
}

static bool is_too_full(const struct sample_ring *ring, uint64_t now)
{
	if (ring->size_limit)
		return ring->size > ring->size_limit;
	return ring->size > ring->largest_size ||
	       (ring->size > USUAL_SIZE && ring->blocks.items[0].last_time + ring->window < now);
}

int sample_ring_add(struct error *err, struct sample_ring *ring, const struct packed_sample *sample)
{
	size_t block_size = min_u64(BLOCK_SIZE, (ring->size_limit ?: USUAL_SIZE) / FEWEST_BLOCKS);

	if (!ring->blocks.count ||
	    ARRAY_LAST(&ring->blocks).packed.size + sample->size > block_size) {
		while (is_too_full(ring, sample->time)) {
			if (overwrite_oldest(err, ring) < 0)
				return -1;
		}
		if (ARRAY_EXTEND(err, &ring->blocks, ring->blocks.count + 1) < 0)
			return -1;
		buffer_reserve(&ARRAY_LAST(&ring->blocks).packed, block_size);
	}

	struct sample_block *block = &ARRAY_LAST(&ring->blocks);
	struct packed_sample head = *sample;

	head.sequence = ++ring->sequence;
	buffer_append(&block->packed, &head, sizeof(head));
	buffer_append(&block->packed, sample + 1, sample->size - sizeof(head));
	block->last_time = max_u64(block->last_time, sample->time);
	ring->size += sample->size;
	return buffer_check(err, &block->packed);
}

int sample_ring_add_wakeup(struct error *err, struct sample_ring *ring,
			   const struct capture_wakeup *wakeup)
{
	if (ring->wakeups.count == WAKEUP_LIMIT) {
		ARRAY_REMOVE(&ring->wakeups, 0, WAKEUP_LIMIT / 4);
		ring->overwritten_wakeups += WAKEUP_LIMIT / 4;
	}
	return ARRAY_PUSH(err, &ring->wakeups, *wakeup);
}

int sample_ring_add_note(struct error *err, struct sample_ring *ring,
			 const struct capture_note *note)
{
	if (ring->notes.count == NOTE_LIMIT) {
		ARRAY_REMOVE(&ring->notes, 0, NOTE_LIMIT / 4);
		ring->overwritten_notes += NOTE_LIMIT / 4;
	}
	return ARRAY_PUSH(err, &ring->notes, *note);
}

/* A thread that has exited may still have been waiting where a copy begins. */
static int forget_old_stacks(struct error *err, struct sample_ring *ring)
{
	AUTO(map_free) struct map has_waited = { 0 };
	AUTO(array_free) id_list gone = { 0 };

	ARRAY_EACH(wait, &ring->waits.ended) {
		if (map_put(err, &has_waited, wait->tid, 1) < 0)
			return -1;
	}
	MAP_EACH(slot, &ring->old_stacks) {
		uint32_t tid = (uint32_t)slot->key;

		if (!waits_find(&ring->waits, tid) && !map_get(&has_waited, tid) &&
		    ARRAY_PUSH(err, &gone, tid) < 0)
			return -1;
	}
	ARRAY_EACH(tid, &gone)
		forget_old_stack(ring, *tid);
	return 0;
}

int sample_ring_forget(struct error *err, struct sample_ring *ring, uint64_t time)
{
	while (ring->blocks.count && ring->blocks.items[0].last_time < time) {
		if (overwrite_oldest(err, ring) < 0)
			return -1;
	}
	ring->overwritten_wakeups += ARRAY_DROP_BEFORE(&ring->wakeups, time, time);
	ring->overwritten_notes += ARRAY_DROP_BEFORE(&ring->notes, time, time);
	ARRAY_DROP_BEFORE(&ring->waits.ended, to, max_u64(time, ring->overwritten_until));
	return forget_old_stacks(err, ring);
}

int sample_ring_list_images(struct error *err, const struct sample_ring *ring, struct map *ret)
{
	ARRAY_EACH(block, &ring->blocks) {
		if (packed_samples_list_images(err, &block->packed, ret) < 0)
			return -1;
	}
	MAP_EACH(slot, &ring->old_stacks) {
		struct packed_sample *stack = (struct packed_sample *)slot->value;

		if (packed_samples_list_images(
			    err, &(struct buffer){ (uint8_t *)stack, .size = stack->size }, ret) <
		    0)
			return -1;
	}
	return 0;
}

/* Also finds the last switch sample of each thread from before the copy, by tid. */
static int copy_samples(struct error *err, const struct sample_ring *ring, struct sample_copy *copy,
			struct map *earlier)
{
	ARRAY_EACH(block, &ring->blocks) {
		for (const struct packed_sample *sample = NULL;
		     (sample = packed_sample_next(&block->packed, sample));) {
			if (sample->time >= copy->from) {
				buffer_append(&copy->packed, sample, sample->size);
				continue;
			}

			const struct packed_sample *known =
				(struct packed_sample *)map_get(earlier, sample->tid);

			if (sample->cause == SAMPLE_SWITCH &&
			    (!known || known->time < sample->time) &&
			    map_put(err, earlier, sample->tid, (uintptr_t)sample) < 0)
				return -1;
		}
	}
	return buffer_check(err, &copy->packed);
}

static int open_wait(struct error *err, struct sample_copy *copy, const struct thread_wait *wait,
		     const struct packed_sample *stack)
{
	struct sideband_record leaves = {
		.type = PERF_RECORD_SWITCH,
		.misc = PERF_RECORD_MISC_SWITCH_OUT |
			(wait->is_preempted ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0),
		.pid = wait->pid,
		.tid = wait->tid,
		.cpu = UNKNOWN_ID,
		.time = copy->from,
	};

	if (stack && stack->time >= wait->ran_at) {
		struct packed_sample redated = *stack;

		redated.time = copy->from;
		buffer_append(&copy->opening_stacks, &redated, sizeof(redated));
		buffer_append(&copy->opening_stacks, stack + 1, stack->size - sizeof(*stack));
	}
	return record_list_add(err, &copy->opening_switches, &leaves, 0);
}

/* Appends the items of a list from the first whose time is not before `from`. */
#define COPY_FROM(err, list, from, ret)                                         \
	({                                                                      \
		size_t at_ = 0;                                                 \
		int result_ = 0;                                                \
		while (at_ < (list)->count && (list)->items[at_].time < (from)) \
			at_++;                                                  \
		for (; at_ < (list)->count && result_ == 0; at_++)              \
			result_ = ARRAY_PUSH(err, ret, (list)->items[at_]);     \
		result_;                                                        \
	})

int sample_ring_copy(struct error *err, const struct sample_ring *ring, uint64_t from, uint64_t now,
		     struct sample_copy *ret)
{
	AUTO(map_free) struct map earlier = { 0 };
	AUTO(array_free) wait_list waits = { 0 };

	ret->from = max_u64(from, ring->overwritten_until + 1);
	ret->end = (struct sample_position){ now, ring->sequence,
					     ring->overwritten_wakeups + ring->wakeups.count,
					     ring->overwritten_notes + ring->notes.count };
	if (copy_samples(err, ring, ret, &earlier) < 0 ||
	    waits_at(err, &ring->waits, ret->from, &waits) < 0)
		return -1;
	ARRAY_EACH(wait, &waits) {
		uint64_t stack =
			map_get(&earlier, wait->tid) ?: map_get(&ring->old_stacks, wait->tid);

		if (open_wait(err, ret, wait, (struct packed_sample *)stack) < 0)
			return -1;
	}
	if (COPY_FROM(err, &ring->wakeups, ret->from, &ret->wakeups) < 0 ||
	    COPY_FROM(err, &ring->notes, ret->from, &ret->notes) < 0)
		return -1;
	return buffer_check(err, &ret->opening_stacks);
}

static void free_blocks(struct sample_ring *ring)
{
	ARRAY_EACH(block, &ring->blocks)
		buffer_free(&block->packed);
	array_free(&ring->blocks);
	ring->size = 0;
}

int sample_ring_take(struct error *err, struct sample_ring *ring, struct sample_copy *ret)
{
	ARRAY_EACH(block, &ring->blocks)
		buffer_append(&ret->packed, block->packed.data, block->packed.size);
	free_blocks(ring);
	ret->wakeups = ring->wakeups;
	ring->wakeups = (wakeup_list){ 0 };
	ret->notes = ring->notes;
	ring->notes = (note_list){ 0 };
	return buffer_check(err, &ret->packed);
}

void sample_ring_free(struct sample_ring *ring)
{
	MAP_EACH(slot, &ring->old_stacks)
		free((void *)slot->value);
	map_free(&ring->old_stacks);
	free_blocks(ring);
	array_free(&ring->wakeups);
	array_free(&ring->notes);
	waits_free(&ring->waits);
}

void sample_copy_drop_until(struct sample_copy *copy, struct sample_position written)
{
	const struct packed_sample *sample = packed_sample_next(&copy->packed, NULL);
	uint64_t new_wakeups = copy->end.wakeups - written.wakeups;
	uint64_t new_notes = copy->end.notes - written.notes;

	while (sample && sample->sequence <= written.sequence)
		sample = packed_sample_next(&copy->packed, sample);
	buffer_drop_front(&copy->packed,
			  sample ? (size_t)((const uint8_t *)sample - copy->packed.data)
				 : copy->packed.size);
	if (new_wakeups < copy->wakeups.count)
		ARRAY_REMOVE(&copy->wakeups, 0, copy->wakeups.count - new_wakeups);
	if (new_notes < copy->notes.count)
		ARRAY_REMOVE(&copy->notes, 0, copy->notes.count - new_notes);
}

int sample_copy_list_images(struct error *err, const struct sample_copy *copy, struct map *ret)
{
	return packed_samples_list_images(err, &copy->packed, ret) < 0
		       ? -1
		       : packed_samples_list_images(err, &copy->opening_stacks, ret);
}

void sample_copy_free(struct sample_copy *copy)
{
	buffer_free(&copy->packed);
	buffer_free(&copy->opening_stacks);
	record_list_free(&copy->opening_switches);
	array_free(&copy->wakeups);
	array_free(&copy->notes);
}
