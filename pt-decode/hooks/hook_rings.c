#include "pt-decode/hooks/hook_rings.h"

#include "pt-decode/sideband/thread_code.h"

#define RECORD_SIZE sizeof(struct hook_record)
#define BATCH_EVENTS 8192
#define RING_LIMIT (UINT32_C(1) << 22)
/* A value of a record's `place`: what follows does not continue what came before, but nothing was
 * lost. */
#define RESTART ((uint64_t)HOOKED_LOSS << HOOKED_KIND_SHIFT | 1)

struct ring {
	struct hook_thread state; /* first, so that a pointer to it can be cast to the ring */
	ARRAY(struct hook_record) records; /* with nanoseconds in place of the TSC */
	size_t next;
	uint64_t next_offset, latest; /* the offset after, and the time of, the last record added */
	/* No record is missing up to this time; 0 once that has been written. */
	uint64_t complete_until;
	uint32_t epoch; /* 0 before its first record */

	struct space *space;
	uint64_t space_until;
	ARRAY(struct event) events;
	ARRAY(uint64_t) values;
	uint64_t start_time;
};

void hook_rings_free(struct hook_rings *rings)
{
	hook_stacks_free(&rings->stacks);
	ARRAY_EACH(ring, &rings->all) {
		array_free(&(*ring)->records);
		array_free(&(*ring)->events);
		array_free(&(*ring)->values);
		space_release((*ring)->space);
		free(*ring);
	}
	array_free(&rings->all);
	map_free(&rings->by_stream);
	hook_code_free(&rings->code);
}

/* ---- Adding */

static int find_ring(struct error *err, struct hook_rings *rings, const struct capture_trace *piece,
		     struct ring **ret)
{
	*ret = (struct ring *)map_get(&rings->by_stream, piece->stream);
	if (*ret)
		return 0;
	if (rings->all.count == RING_LIMIT)
		return error_set(err, "it has more than the limit of %u rings", RING_LIMIT);

	struct traced_thread *thread;

	if (threads_get(err, rings->threads, piece->pid, piece->tid, &thread) < 0 ||
	    ARRAY_RESERVE(err, &rings->all, rings->all.count + 1) < 0)
		return -1;
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_memory(err);
	(*ret)->state.thread = thread;
	return ARRAY_PUSH(err, &rings->all, *ret) < 0
		       ? -1
		       : map_put(err, &rings->by_stream, piece->stream, (uintptr_t)*ret);
}

static void keep_newest(struct ring *ring, uint64_t size)
{
	size_t count = ring->records.count;

	ARRAY_REMOVE(&ring->records, 0, count - min_u64(count, size / RECORD_SIZE));
}

int hook_rings_add(struct error *err, struct hook_rings *rings, const struct capture_hooks *piece,
		   bool is_wanted)
{
	const struct capture_trace *trace = &piece->trace;
	uint64_t ring_size = rings->writer->definitions->settings->info.ring_size;
	AUTO(buffer_free) struct buffer plain = { 0 };
	struct ring *ring;

	if (find_ring(err, rings, trace, &ring) < 0 || blob_append(err, trace->data, &plain) < 0)
		return -1;
	if (trace->offset != ring->next_offset && ring->next_offset) {
		/* Records are missing. Between snapshots that is expected, and does not count as a
		 * loss. */
		struct hook_record mark = {
			.tsc = max_u64(ring->latest, min_u64(trace->first_time, INT64_MAX)),
			ring_size ? RESTART : (uint64_t)HOOKED_LOSS << HOOKED_KIND_SHIFT
		};

		if (ring_size)
			keep_newest(ring, 0);
		if (ARRAY_PUSH(err, &ring->records, mark) < 0)
			return -1;
	}
	ring->next_offset = trace->offset + plain.size;
	for (struct cursor bytes = cursor_over(buffer_span(&plain)); cursor_left(&bytes);) {
		struct hook_record record;

		/* Times are kept rising, because a signal handler's records come before the record
		 * that the handler interrupted. */
		cursor_read(&bytes, &record, RECORD_SIZE);
		record.tsc = min_u64(hook_clock_time(&piece->clock, record.tsc), INT64_MAX);
		record.tsc = ring->latest = max_u64(record.tsc, ring->latest);
		if (ARRAY_PUSH(err, &ring->records, record) < 0)
			return -1;
	}
	if (!is_wanted)
		keep_newest(ring, ring_size);
	else if (trace->flags & HOOKS_ARE_COMPLETE)
		ring->complete_until = min_u64(trace->last_time, INT64_MAX);
	return 0;
}

/* ---- Writing */

static int flush(struct error *err, struct hook_rings *rings, struct ring *ring)
{
	struct trace_run run = { ring->state.thread,
				 { { .start_time = ring->start_time,
				     .event_count = (uint32_t)ring->events.count,
				     .value_count = (uint32_t)ring->values.count },
				   ring->events.items,
				   .values = { (const uint8_t *)ring->values.items, 0 } },
				 .snapshot = rings->snapshot,
				 .epoch = ring->epoch,
				 .cpu = UNKNOWN_ID };

	ring->events.count = ring->values.count = 0;
	return run.batch.header.event_count ? event_writer_write_run(err, rings->writer, run) : 0;
}

static int emit(struct error *err, void *context, struct hook_thread *thread, uint32_t edge,
		const uint64_t *value)
{
	struct hook_rings *rings = context;
	struct ring *ring = (struct ring *)thread;

	if ((ring->events.count == BATCH_EVENTS || thread->time - ring->start_time > UINT32_MAX) &&
	    flush(err, rings, ring) < 0)
		return -1;
	if (!ring->events.count)
		ring->start_time = thread->time;
	ring->epoch = ring->epoch ?: ++rings->last_epoch;
	if (value && ARRAY_PUSH(err, &ring->values, *value) < 0)
		return -1;
	return ARRAY_PUSH(err, &ring->events,
			  (struct event){ (uint32_t)(thread->time - ring->start_time), edge });
}

void hook_rings_init(struct hook_rings *rings, struct event_writer *writer, struct threads *threads,
		     struct processes *processes)
{
	*rings = (struct hook_rings){ writer, threads, processes,
				      .code.definitions = writer->definitions,
				      .stacks = { &rings->code, emit, .context = rings } };
}

static int break_off(struct error *err, struct hook_rings *rings, struct ring *ring, bool is_loss)
{
	struct thread_output *output;

	hook_stacks_forget(&rings->stacks, &ring->state);
	if (flush(err, rings, ring) < 0 ||
	    event_writer_thread(err, rings->writer, ring->state.thread, &output) < 0)
		return -1;
	if (!is_loss)
		ring->epoch = 0;
	else if (ring->epoch)
		output->gap = GAP_LOST;
	return 0;
}

static int find_space(struct error *err, struct hook_rings *rings, struct ring *ring, uint64_t time)
{
	struct space *user, *kernel;

	ring->space_until = UINT64_MAX;
	if (thread_spaces_at(err, rings->processes, ring->state.thread, time, &user, &kernel,
			     &ring->space_until) < 0)
		return -1;
	space_release(ring->space);
	ring->space = space_retain(user);
	return 0;
}

/* Follows the ring up to `end`. `others` is the time of the other rings' next record. After that
 * time it stops at any record that may switch to a fiber, which another thread may have run
 * meanwhile. */
static int follow_ring(struct error *err, struct hook_rings *rings, struct ring *ring, uint64_t end,
		       uint64_t others)
{
	const struct decode_options *options = &rings->writer->definitions->settings->options;

	for (; ring->next < ring->records.count; ring->next++) {
		const struct hook_record *record = &ring->records.items[ring->next];
		struct hook_facts *facts;

		if (record->tsc > end)
			break;
		if (record->tsc < options->from_time || record->tsc > options->to_time)
			continue;
		if (hook_record_kind(record) == HOOKED_LOSS) {
			if (break_off(err, rings, ring, record->place != RESTART) < 0)
				return -1;
			continue;
		}
		if (hook_record_kind(record) >= HOOKED_LEAP) {
			ring->state.time = max_u64(ring->state.time, record->tsc);
			continue;
		}
		if ((record->tsc >= ring->space_until &&
		     find_space(err, rings, ring, record->tsc) < 0) ||
		    hook_code_look_up(err, &rings->code, ring->space, record, &facts) < 0)
			return -1;
		if (record->tsc > others && !hook_stacks_is_plain(&ring->state, record, facts))
			return 0;
		if (hook_stacks_follow(err, &rings->stacks, &ring->state, record, facts,
				       record->tsc) < 0)
			return -1;
	}
	return flush(err, rings, ring);
}

static uint64_t next_time(const struct ring *ring)
{
	return ring->next < ring->records.count ? ring->records.items[ring->next].tsc : UINT64_MAX;
}

static int follow_rings(struct error *err, struct hook_rings *rings, uint64_t end)
{
	AUTO(array_free) ARRAY(struct ring *) active = { 0 };

	ARRAY_EACH(ring, &rings->all) {
		(*ring)->space_until = 0;
		if (next_time(*ring) <= end && ARRAY_PUSH(err, &active, *ring) < 0)
			return -1;
	}
	while (active.count) {
		uint64_t others = UINT64_MAX;
		size_t first = 0;

		for (size_t i = 1; i < active.count; i++) {
			uint64_t time = next_time(active.items[i]),
				 least = next_time(active.items[first]);

			others = min_u64(others, max_u64(time, least));
			first = time < least ? i : first;
		}
		if (follow_ring(err, rings, active.items[first], end, others) < 0)
			return -1;
		if (next_time(active.items[first]) > end)
			ARRAY_REMOVE(&active, first, 1);
	}
	return 0;
}

/* Writes an event with no address, to show that the thread's frames, or its gap, lasted to the
 * snapshot's end. */
static int mark_end(struct error *err, struct hook_rings *rings, struct ring *ring)
{
	const struct decode_options *options = &rings->writer->definitions->settings->options;
	uint64_t time = min_u64(ring->complete_until, options->to_time);
	uint64_t exit_time = ring->state.thread->exit_time;
	struct thread_output *output;
	uint32_t edge;

	ring->complete_until = 0;
	if (!ring->epoch || time <= ring->state.time || (exit_time && exit_time <= time))
		return 0;
	ring->state.time = time;
	if (event_writer_thread(err, rings->writer, ring->state.thread, &output) < 0)
		return -1;
	if (output->gap && !ring->state.stack)
		return event_writer_extend_gap(err, rings->writer, output, time, rings->snapshot);
	return definitions_add(err, rings->writer->definitions,
			       &(struct edge_key){ .kind = EVENT_RESUME }, &edge) < 0
		       ? -1
		       : emit(err, rings, &ring->state, edge, NULL);
}

int hook_rings_write(struct error *err, struct hook_rings *rings, uint64_t time, uint32_t snapshot)
{
	rings->snapshot = snapshot;
	if (follow_rings(err, rings, min_u64(time, INT64_MAX)) < 0)
		return -1;
	ARRAY_EACH(item, &rings->all) {
		struct ring *ring = *item;

		if ((time == UINT64_MAX && mark_end(err, rings, ring) < 0) ||
		    flush(err, rings, ring) < 0)
			return -1;
		ARRAY_REMOVE(&ring->records, 0, ring->next);
		ring->next = 0;
		if (!ring->records.count)
			array_free(&ring->records);
		array_free(&ring->events);
	}
	return 0;
}
