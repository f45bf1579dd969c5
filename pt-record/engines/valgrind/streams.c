#include "pt-record/engines/valgrind/streams.h"

#include "common/pt/psb.h"

/* The rings of exited threads are kept for later snapshots, within these bounds. */
#define EXITED_SIZE_LIMIT (256 * MIB)
#define EXITED_COUNT_LIMIT 1024

static struct stream *find_live(const struct streams *streams, uint32_t tid)
{
	for (size_t i = streams->all.count; i-- > 0;) {
		if (streams->all.items[i].tid == tid && !streams->all.items[i].exited)
			return &streams->all.items[i];
	}
	return NULL;
}

static struct capture_trace describe(const struct streams *streams, const struct stream *stream)
{
	return (struct capture_trace){
		.stream = stream->id,
		.cpu = UNKNOWN_ID,
		.pid = stream->pid,
		.tid = stream->tid,
		.reference_tsc = stream->last_tick,
		.first_time = stream->first_time,
		.last_time = tsc_to_ns(&streams->recorder->info.tsc, stream->last_tick),
	};
}

/* Writes the first `size` bytes, which end at a PSB unless they are all. */
static int write_front(struct error *err, struct streams *streams, struct stream *stream,
		       size_t size)
{
	struct capture_trace trace = describe(streams, stream);
	AUTO(buffer_free) struct buffer front = stream->bytes;

	stream->bytes = (struct buffer){ 0 };
	if (size < front.size) {
		trace.last_time = tsc_to_ns(&streams->recorder->info.tsc,
					    psb_tsc(buffer_span(&front), size, stream->last_tick));
		buffer_append(&stream->bytes, front.data + size, front.size - size);
		front.size = size;
	}
	if (!size)
		return 0;
	stream->first_time = trace.last_time;
	return recorder_trace(err, streams->recorder, &trace, &front);
}

static int make_room(struct error *err, struct streams *streams, struct stream *stream)
{
	uint64_t ring_size = streams->recorder->info.ring_size;

	if (!ring_size && stream->bytes.size >= TRACE_PIECE_SIZE - 32 * KIB)
		return write_front(err, streams, stream,
				   psb_find_last(buffer_span(&stream->bytes)));
	/* Moving the bytes down is put off until it is worth it. */
	if (ring_size && stream->bytes.size > ring_size + ring_size / 2) {
		buffer_drop_front(&stream->bytes, stream->bytes.size - ring_size);
		stream->wrapped = true;
	}
	return 0;
}

int streams_append(struct error *err, struct streams *streams, uint32_t pid, uint32_t tid,
		   uint64_t tick, struct span packets)
{
	struct stream *stream = find_live(streams, tid);

	if (!stream) {
		struct stream added = { .id = streams->created++, .pid = pid, .tid = tid };

		if (ARRAY_PUSH(err, &streams->all, added) < 0)
			return -1;
		stream = &ARRAY_LAST(&streams->all);
	}
	if (make_room(err, streams, stream) < 0)
		return -1;
	stream->last_tick = tick;
	buffer_append(&stream->bytes, packets.data, packets.size);
	return buffer_check(err, &stream->bytes);
}

static void drop_oldest_exited(struct streams *streams)
{
	size_t size = 0, count = 0, kept = 0;

	for (size_t i = streams->all.count; i-- > 0;) {
		struct stream *stream = &streams->all.items[i];

		if (stream->exited && (size > EXITED_SIZE_LIMIT || ++count > EXITED_COUNT_LIMIT))
			buffer_free(&stream->bytes);
		size += stream->exited ? stream->bytes.size : 0;
	}
	ARRAY_EACH(stream, &streams->all) {
		if (!stream->exited || stream->bytes.size)
			streams->all.items[kept++] = *stream;
	}
	streams->all.count = kept;
}

int streams_thread_exited(struct error *err, struct streams *streams, uint32_t tid)
{
	struct stream *stream = find_live(streams, tid);

	if (!stream)
		return 0;
	if (!streams->recorder->info.ring_size &&
	    write_front(err, streams, stream, stream->bytes.size) < 0)
		return -1;
	stream->exited = true;
	drop_oldest_exited(streams);
	return 0;
}

int streams_copy(struct error *err, const struct streams *streams, struct snapshot *snapshot)
{
	ARRAY_EACH(stream, &streams->all) {
		size_t size = min_u64(stream->bytes.size, streams->recorder->info.ring_size);
		struct ring_view ring = {
			.trace = describe(streams, stream),
			.newer = { stream->bytes.data + stream->bytes.size - size, size },
			.wrapped = stream->wrapped || size < stream->bytes.size,
		};

		if (snapshot_add_ring(err, snapshot, &ring) < 0)
			return -1;
	}
	return 0;
}

int streams_flush(struct error *err, struct streams *streams)
{
	ARRAY_EACH(stream, &streams->all) {
		if (write_front(err, streams, stream, stream->bytes.size) < 0)
			return -1;
	}
	return 0;
}

void streams_free(struct streams *streams)
{
	ARRAY_EACH(stream, &streams->all)
		buffer_free(&stream->bytes);
	array_free(&streams->all);
}
