#include "pt-symbolize/passage.h"

void passage_write_end_mark(struct passage *passage)
{
	if (passage->owes_end_mark)
		chunk_write_end(passage->out, passage->is_damaged);
	passage->owes_end_mark = false;
}

/* Passes on how many bytes were lost, since the next reader uses that to limit how many definitions
 * may be missing. */
static void mark_loss(struct output *out, uint64_t size)
{
	static const uint8_t zeros[4 * KIB];

	do {
		size_t piece = min_u64(size, sizeof(zeros));

		chunk_write(out, CHUNK_LOST, (struct span){ zeros, piece }, NO_BYTES);
		size -= piece;
	} while (size);
}

static void write_binary(struct passage *passage, struct event_reader *reader,
			 enum stream_step step, uint64_t *bytes_marked_lost)
{
	uint64_t newly_lost = reader->chunks.bytes_skipped - *bytes_marked_lost;

	if (step == STREAM_BEGINS) {
		passage_write_end_mark(passage);
		chunk_write_file_header(passage->out, &events_format);
		passage->owes_end_mark = true;
	}
	if (step == STREAM_DAMAGE || newly_lost)
		mark_loss(passage->out, newly_lost);
	*bytes_marked_lost += newly_lost;
	if (step != STREAM_BEGINS && step != STREAM_DAMAGE && step != STREAM_ENDS)
		input_pass_on(reader->chunks.in,
			      sizeof(reader->chunk.header) + reader->chunk.payload.size,
			      passage->out);
	catalog_write_new(&reader->catalog, passage->out, TABLE_NAMES, TABLE_PLACES);
}

static int write_text(struct error *err, struct passage *passage, const struct event_reader *reader,
		      enum stream_step step)
{
	if (!passage->has_begun)
		event_text_header(passage->out);
	passage->has_begun = true;
	if (step == STREAM_ENDS)
		event_text_reset(&passage->text);
	if (step != STREAM_BATCH)
		return 0;
	return event_text_batch(err, &passage->text, &reader->catalog, &reader->batch,
				passage->out);
}

static int learn(struct error *err, struct namer *namer, struct event_reader *reader,
		 enum stream_step step)
{
	if (step == STREAM_IMAGE_PART)
		return namer_add_image_part(err, namer, &reader->image_part);
	if (step != STREAM_ENDS)
		return namer_name_locations(err, namer, &reader->catalog);
	namer_end_stream(namer);
	return 0;
}

/* Flushes the output unless the next chunk has arrived whole. A live pipe may fall silent in
 * mid-chunk, and what came before must not wait for the rest. */
static int flush_before_reading(struct error *err, struct input *in, struct output *out)
{
	struct chunk_header next;
	struct span at_hand;

	if (input_peek(err, in, 0, &at_hand) < 0)
		return -1;
	struct cursor cursor = cursor_over(at_hand);

	if (cursor_read(&cursor, &next, sizeof(next)) && next.type != CHUNK_END &&
	    cursor_take(&cursor, next.size))
		return output_check(err, out);
	return output_flush(err, out);
}

int passage_add_file(struct error *err, struct passage *passage, const char *path)
{
	AUTO(event_reader_deinit) struct event_reader reader = { .ignores_names = true };
	uint64_t bytes_marked_lost = 0;
	int step;

	if (event_reader_open(err, &reader, path) < 0 ||
	    (!passage->namer.settings->text &&
	     input_prepare_passing(err, reader.chunks.in, passage->out) < 0))
		return -1;
	while ((step = event_reader_next(err, &reader)) > 0) {
		passage->is_damaged |= reader.chunks.damaged;
		if (learn(err, &passage->namer, &reader, step) < 0)
			return -1;
		if (!passage->namer.settings->text)
			write_binary(passage, &reader, step, &bytes_marked_lost);
		else if (write_text(err, passage, &reader, step) < 0)
			return -1;
		if (flush_before_reading(err, reader.chunks.in, passage->out) < 0)
			return -1;
	}
	passage->is_damaged |= reader.chunks.damaged;
	return step;
}

void passage_deinit(struct passage *passage)
{
	namer_deinit(&passage->namer);
	event_text_reset(&passage->text);
}
