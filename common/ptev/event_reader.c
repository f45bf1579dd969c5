#include "common/ptev/event_reader.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

bool batch_parse(struct span payload, struct batch *ret)
{
	struct cursor cursor = cursor_over(payload);

	cursor_read(&cursor, &ret->header, sizeof(ret->header));
	uint64_t count = ret->header.event_count;

	ret->events = (const struct event *)cursor_take(&cursor, count * sizeof(struct event));
	ret->values = cursor_span(&cursor, ret->header.value_count * sizeof(uint64_t));
	ret->counts = NULL;
	if (ret->header.flags & BATCH_HAS_COUNTS)
		ret->counts = (const struct event_counts *)cursor_take(
			&cursor, count * sizeof(struct event_counts));
	return !cursor.overrun && ret->header.start_time <= UINT64_MAX - UINT32_MAX;
}

void event_reader_adopt(struct event_reader *reader, struct input *in)
{
	reader->chunks = (struct chunk_reader){ .in = in, .format = &events_format };
}

int event_reader_open(struct error *err, struct event_reader *reader, const char *path)
{
	struct input *in;

	if (input_open(err, path, &in) < 0)
		return -1;
	event_reader_adopt(reader, in);
	return 0;
}

void event_reader_deinit(struct event_reader *reader)
{
	input_close(TAKE(reader->chunks.in));
	catalog_deinit(&reader->catalog);
}

static uint32_t highest_edge_slowly(const struct event *events, size_t count)
{
	uint32_t highest = 0;

	for (size_t i = 0; i < count; i++)
		highest = max_u64(highest, events[i].edge);
	return highest;
}

#ifdef __x86_64__
/* Vectorised, because each tool checks the edge id of every event that it reads. */
__attribute__((target("avx2"))) static uint32_t highest_edge_avx2(const struct event *events,
								  size_t count)
{
	__m256i highest = _mm256_setzero_si256();
	struct event lanes[4];

	for (; count >= 8; events += 8, count -= 8)
		highest = _mm256_max_epu32(
			highest, _mm256_max_epu32(_mm256_loadu_si256((const void *)events),
						  _mm256_loadu_si256((const void *)(events + 4))));
	memcpy(lanes, &highest, sizeof(lanes));
	return max_u64(highest_edge_slowly(lanes, COUNT_OF(lanes)),
		       highest_edge_slowly(events, count));
}
#endif

static uint32_t highest_edge(const struct batch *batch)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2"))
		return highest_edge_avx2(batch->events, batch->header.event_count);
#endif
	return highest_edge_slowly(batch->events, batch->header.event_count);
}

static int malformed(struct event_reader *reader)
{
	chunk_malformed(&reader->chunks, &reader->chunk);
	return STREAM_DAMAGE;
}

static int read_batch(struct event_reader *reader)
{
	const struct batch_header *header = &reader->batch.header;

	if (!batch_parse(reader->chunk.payload, &reader->batch) || !header->thread ||
	    header->thread >= reader->catalog.threads.count ||
	    highest_edge(&reader->batch) >= reader->catalog.edges.count)
		return malformed(reader);
	return STREAM_BATCH;
}

static int read_image_part(struct event_reader *reader)
{
	if (!image_part_parse(reader->chunk.payload, &reader->image_part) ||
	    !reader->image_part.image || reader->image_part.image >= reader->catalog.images.count)
		return malformed(reader);
	return STREAM_IMAGE_PART;
}

static int read_histogram(struct event_reader *reader)
{
	struct cursor payload = cursor_over(reader->chunk.payload);
	struct histogram_header header;

	if (!cursor_read(&payload, &header, sizeof(header)))
		return malformed(reader);
	reader->histogram_flags = header.flags;
	reader->histogram = (struct capture_histogram){
		header.time,	header.shortest,   header.longest,
		header.untimed, header.probe_cost, { header.entry_size, cursor_rest(&payload) }
	};
	return capture_histogram_is_sound(&reader->histogram) ? STREAM_HISTOGRAM
							      : malformed(reader);
}

static int read_facts(struct event_reader *reader)
{
	struct cursor payload = cursor_over(reader->chunk.payload);

	reader->facts.entry_size = cursor_u32(&payload);
	reader->facts.entries = cursor_rest(&payload);
	return facts_are_sound(reader->facts) ? STREAM_FACTS : malformed(reader);
}

static int read_chunk(struct error *err, struct event_reader *reader)
{
	switch (reader->chunk.header.type) {
	case CHUNK_EVENTS:
		return read_batch(reader);
	case CHUNK_IMAGE_DATA:
		return read_image_part(reader);
	case CHUNK_HISTOGRAM:
		return read_histogram(reader);
	case CHUNK_FACTS:
		return read_facts(reader);
	case CHUNK_LOST:
		reader->chunks.bytes_skipped += reader->chunk.payload.size;
		return STREAM_DAMAGE;
	case CHUNK_LATER_KINDS:
	case CHUNK_HAS_STAGES:
	case CHUNK_HAS_HOOKS:
	case CHUNK_HAS_EVENT_COUNTS:
		return STREAM_OTHER_CHUNK;
	case CHUNK_END:
		reader->in_stream = false;
		return STREAM_ENDS;
	default:
		break;
	}
	if (catalog_table_of(reader->chunk.header.type) == TABLE_COUNT)
		return chunk_unknown(err, &reader->chunks, &reader->chunk) < 0 ? -1
									       : STREAM_OTHER_CHUNK;
	int result =
		catalog_read(err, &reader->catalog, &reader->chunk, reader->chunks.bytes_skipped);

	if (result < 0)
		return error_prepend(err, "%s: ", input_name(reader->chunks.in));
	return result ? STREAM_DEFINITIONS : malformed(reader);
}

static bool is_ignored(const struct event_reader *reader)
{
	enum catalog_table table = catalog_table_of(reader->chunk.header.type);

	return reader->ignores_names && table >= TABLE_NAMES && table < TABLE_COUNT;
}

int event_reader_next(struct error *err, struct event_reader *reader)
{
	if (reader->in_stream && !reader->chunks.in_file) {
		reader->in_stream = false;
		return STREAM_ENDS;
	}
	for (;;) {
		switch (chunk_next(err, &reader->chunks, &reader->chunk)) {
		case CHUNK_INPUT_ENDED:
			return STREAM_INPUT_ENDED;
		case CHUNK_FILE_BEGINS:
			reader->in_stream = true;
			catalog_deinit(&reader->catalog);
			return catalog_init(err, &reader->catalog) < 0 ? -1 : STREAM_BEGINS;
		case CHUNK_DAMAGE:
			if (reader->in_stream)
				return STREAM_DAMAGE;
			break;
		case CHUNK_READ:
			if (!is_ignored(reader))
				return read_chunk(err, reader);
			break;
		default:
			return -1;
		}
	}
}
