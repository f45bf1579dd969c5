#include "pt-record/commands/repack.h"

#include "common/ptrec/image_index.h"
#include "common/ptrec/recording_chunks.h"
#include "common/store/store.h"

struct repacker {
	struct chunk_reader chunks;
	struct output *out;
	const char *store_path;
	struct store store; /* open if code moves into it */
	struct image_index images;
	struct buffer scratch;
	struct image_parts parts; /* of one image, not yet stored */
	bool owes_end_mark;
};

static void repacker_deinit(struct repacker *repacker)
{
	store_close(&repacker->store);
	image_index_free(&repacker->images);
	buffer_free(&repacker->scratch);
	image_parts_free(&repacker->parts);
}

static int store_parts(struct error *err, struct repacker *repacker)
{
	AUTO(image_parts_free) struct image_parts parts = repacker->parts;

	repacker->parts = (struct image_parts){ 0 };
	if (!parts.parts.count)
		return 0;
	return store_write_parts(err, &repacker->store,
				 image_index_find(&repacker->images, parts.parts.items->image),
				 parts.parts.items, parts.parts.count, repacker->out);
}

static int hold_part(struct error *err, struct repacker *repacker, const struct image_part *part)
{
	struct image_parts *held = &repacker->parts;

	if (held->parts.count && held->parts.items->image != part->image &&
	    store_parts(err, repacker) < 0)
		return -1;
	return image_parts_add(err, held, part);
}

/* The output would be useless without the entry, so a missing or damaged entry is an error. */
static int check_entry(struct error *err, const struct repacker *repacker,
		       const struct capture_reference *reference)
{
	if (!repacker->store_path)
		return error_usage(
			err, "%s keeps its code in a store; name that with --store or PT_STORE",
			input_name(repacker->chunks.in));
	if (store_entry_verify(err, repacker->store_path, reference) == 0)
		return 0;
	err->status = EXIT_FAILED;
	store_blame_image(err, image_index_find(&repacker->images, reference->image));
	return error_append(
		err,
		"; name the store that %s was made with, and --self-contained to take its code out",
		input_name(repacker->chunks.in));
}

static int embed_parts(struct error *err, struct repacker *repacker,
		       const struct capture_reference *reference)
{
	AUTO(store_entry_close) struct store_entry entry = { 0 };
	struct capture_item item = { .type = CAPTURE_IMAGE_PART };
	int result = store_entry_open(err, &entry, repacker->store_path, reference);

	while (result >= 0 && (result = store_entry_next(err, &entry, &item.image_part)) > 0) {
		if (recording_write(err, repacker->out, &item) < 0)
			return -1;
	}
	return result;
}

static int take_reference(struct error *err, struct repacker *repacker, struct capture_item *item)
{
	if (check_entry(err, repacker, &item->reference) < 0)
		return -1;
	if (!repacker->store.path)
		return embed_parts(err, repacker, &item->reference);
	item->reference.store = repacker->store.id;
	return recording_write(err, repacker->out, item);
}

static int take_chunk(struct error *err, struct repacker *repacker, const struct chunk *chunk)
{
	struct capture_item item;

	if (chunk->header.type == CHUNK_END)
		return 0;

	enum recording_parse_result result = recording_parse(chunk, &repacker->scratch, &item);

	if (result == RECORDING_MALFORMED) {
		chunk_malformed(&repacker->chunks, chunk);
		return 0;
	}
	if (result == RECORDING_UNKNOWN && chunk_unknown(err, &repacker->chunks, chunk) < 0)
		return -1;
	if (item.type == CAPTURE_IMAGE_PART && repacker->store.path &&
	    image_index_find(&repacker->images, item.image_part.image))
		return hold_part(err, repacker, &item.image_part);
	if (store_parts(err, repacker) < 0 ||
	    (item.type == CAPTURE_IMAGE && image_index_add(err, &repacker->images, item.image) < 0))
		return -1;
	if (item.type == CAPTURE_REFERENCE)
		return take_reference(err, repacker, &item);
	chunk_pass_on(repacker->out, chunk);
	return output_check(err, repacker->out);
}

static int end_file(struct error *err, struct repacker *repacker)
{
	if (store_parts(err, repacker) < 0)
		return -1;
	if (repacker->owes_end_mark)
		chunk_write_end(repacker->out, repacker->chunks.damaged);
	repacker->owes_end_mark = false;
	image_index_free(&repacker->images);
	return 0;
}

int repack(struct error *err, struct input *in, const char *store_path,
	   enum repack_direction direction, struct output *out)
{
	AUTO(repacker_deinit)
	struct repacker repacker = { { .in = in, .format = &recording_format },
				     out,
				     .store_path = store_path };
	struct chunk chunk;
	int result;

	if (direction == REPACK_INTO_STORE &&
	    store_open(err, &repacker.store, store_path, STORE_ADD) < 0)
		return -1;
	while ((result = chunk_next(err, &repacker.chunks, &chunk)) > 0) {
		if (result == CHUNK_READ && take_chunk(err, &repacker, &chunk) < 0)
			return -1;
		if (result != CHUNK_FILE_BEGINS)
			continue;
		if (end_file(err, &repacker) < 0)
			return -1;
		chunk_write_file_header(out, &recording_format);
		repacker.owes_end_mark = true;
	}
	return result < 0 || end_file(err, &repacker) < 0 ? -1 : repacker.chunks.damaged;
}
