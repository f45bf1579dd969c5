#include "pt-record/engines/valgrind/thread_traces.h"

#include <inttypes.h>

#include "common/pt/psb.h"
#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/system/ledger.h"

/* The rings of exited threads are kept for later snapshots, within these bounds. */
#define EXITED_SIZE_LIMIT (256 * MIB)
#define EXITED_COUNT_LIMIT 1024

static struct thread_trace *find_live(const struct thread_traces *traces, uint32_t tid)
{
	for (size_t i = traces->all.count; i-- > 0;) {
		if (traces->all.items[i].tid == tid && !traces->all.items[i].exited)
			return &traces->all.items[i];
	}
	return NULL;
}

static struct capture_trace describe(const struct thread_traces *traces,
				     const struct thread_trace *stream)
{
	return (struct capture_trace){
		.stream = stream->id,
		.cpu = UNKNOWN_ID,
		.pid = stream->pid,
		.tid = stream->tid,
		.reference_tsc = stream->last_tick,
		.first_time = stream->first_time,
		.last_time = tsc_to_ns(&traces->context->info->tsc, stream->last_tick),
	};
}

/* Writes the first `size` bytes, which end at a PSB unless they are all. */
static int write_front(struct error *err, struct thread_traces *traces, struct thread_trace *stream,
		       size_t size)
{
	struct capture_trace trace = describe(traces, stream);
	AUTO(buffer_free) struct buffer front = stream->bytes;

	stream->bytes = (struct buffer){ 0 };
	if (size < front.size) {
		trace.last_time = tsc_to_ns(&traces->context->info->tsc,
					    psb_tsc(buffer_span(&front), size, stream->last_tick));
		buffer_append(&stream->bytes, front.data + size, front.size - size);
		front.size = size;
	}
	if (!size)
		return 0;
	stream->first_time = trace.last_time;
	return recorder_trace(err, traces->context->recorder, &trace, &front);
}

static int make_room(struct error *err, struct thread_traces *traces, struct thread_trace *stream)
{
	uint64_t ring_size = traces->context->info->ring_size;

	if (!ring_size && stream->bytes.size >= TRACE_PIECE_SIZE - 32 * KIB)
		return write_front(err, traces, stream, psb_find_last(buffer_span(&stream->bytes)));
	/* Old bytes are dropped only once there is half a ring of them, since that moves all the
	 * rest. */
	if (ring_size && stream->bytes.size > ring_size + ring_size / 2) {
		buffer_drop_front(&stream->bytes, stream->bytes.size - ring_size);
		stream->wrapped = true;
	}
	return 0;
}

/* Removes the ring of the exited thread that ran longest ago, if they are too many. */
static bool drop_oldest_exited(struct thread_traces *traces)
{
	struct thread_trace *oldest = NULL;
	size_t size = 0, count = 0;

	ARRAY_EACH(stream, &traces->all) {
		if (!stream->exited)
			continue;
		size += stream->bytes.size;
		count++;
		if (!oldest || stream->last_tick < oldest->last_tick)
			oldest = stream;
	}
	if (count < 2 || (size <= EXITED_SIZE_LIMIT && count <= EXITED_COUNT_LIMIT))
		return false;
	buffer_free(&oldest->bytes);
	ARRAY_REMOVE(&traces->all, (size_t)(oldest - traces->all.items), 1);
	traces->dropped++;
	return true;
}

int thread_traces_append(struct error *err, struct thread_traces *traces, uint32_t pid,
			 uint32_t tid, uint64_t tick, struct span packets)
{
	struct thread_trace *stream = find_live(traces, tid);

	if (!stream) {
		struct thread_trace added = { .id = traces->created++, .pid = pid, .tid = tid };

		/* Rings are dropped when a thread starts, not when one exits, so that the snapshot
		 * at the end of a process has all of its threads. */
		while (drop_oldest_exited(traces))
			continue;
		if (ARRAY_PUSH(err, &traces->all, added) < 0)
			return -1;
		stream = &ARRAY_LAST(&traces->all);
	}
	if (make_room(err, traces, stream) < 0)
		return -1;
	stream->last_tick = tick;
	buffer_append(&stream->bytes, packets.data, packets.size);
	return buffer_check(err, &stream->bytes);
}

int thread_traces_thread_exited(struct error *err, struct thread_traces *traces, uint32_t tid)
{
	struct thread_trace *stream = find_live(traces, tid);

	if (!stream)
		return 0;
	stream->exited = true;
	if (traces->context->info->ring_size)
		return 0;
	if (write_front(err, traces, stream, stream->bytes.size) < 0)
		return -1;
	ARRAY_REMOVE(&traces->all, (size_t)(stream - traces->all.items), 1);
	return 0;
}

void thread_traces_report_losses(const struct thread_traces *traces)
{
	if (traces->missed) {
		ledger_lose(LOSS_EXITED_THREADS, traces->missed);
		notice("the trace of %" PRIu64
		       " thread%s that had exited long before was dropped, to keep within %d rings and %s; --full-execution keeps all",
		       traces->missed, traces->missed == 1 ? "" : "s", EXITED_COUNT_LIMIT,
		       format_size(EXITED_SIZE_LIMIT).text);
	}
}

int thread_traces_copy(struct error *err, struct thread_traces *traces, struct snapshot *snapshot)
{
	traces->missed = traces->dropped;
	ARRAY_EACH(stream, &traces->all) {
		size_t size = min_u64(stream->bytes.size, traces->context->info->ring_size);
		struct ring_view ring = {
			.trace = describe(traces, stream),
			.newer = { stream->bytes.data + stream->bytes.size - size, size },
			.wrapped = stream->wrapped || size < stream->bytes.size,
		};

		if (snapshot_add_ring(err, snapshot, &ring) < 0)
			return -1;
	}
	return 0;
}

int thread_traces_flush(struct error *err, struct thread_traces *traces)
{
	ARRAY_EACH(stream, &traces->all) {
		if (write_front(err, traces, stream, stream->bytes.size) < 0)
			return -1;
	}
	return 0;
}

void thread_traces_free(struct thread_traces *traces)
{
	ARRAY_EACH(stream, &traces->all)
		buffer_free(&stream->bytes);
	array_free(&traces->all);
}
