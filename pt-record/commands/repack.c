#include "pt-record/commands/repack.h"

#include "common/ptrec/recording_chunks.h"
#include "common/store/store.h"

struct repacker {
	struct chunk_reader chunks;
	struct output *out;
	const char *store_path;
	struct store store; /* open if code moves into it */
	struct capture_image image; /* the last one defined */
	struct buffer image_path, scratch;
	struct image_parts parts; /* of that image, not yet stored */
	bool owes_end_mark;
};

static void repacker_deinit(struct repacker *repacker)
{
	store_close(&repacker->store);
	buffer_free(&repacker->image_path);
	buffer_free(&repacker->scratch);
	image_parts_free(&repacker->parts);
}

static int store_parts(struct error *err, struct repacker *repacker)
{
	struct image_parts *parts = &repacker->parts;
	int result = parts->parts.count ? store_write_parts(err, &repacker->store, &repacker->image,
							    parts->parts.items, parts->parts.count,
							    repacker->out)
					: 0;

	image_parts_free(parts);
	return result;
}

static int embed_parts(struct error *err, struct repacker *repacker,
		       const struct capture_reference *reference)
{
	AUTO(store_entry_close) struct store_entry entry = { 0 };
	struct capture_item item = { .type = CAPTURE_IMAGE_PART };
	int result;

	if (!repacker->store_path)
		return error_usage(
			err, "%s keeps its code in a store; name that with --store or PT_STORE",
			input_name(repacker->chunks.in));
	result = store_entry_open(err, &entry, repacker->store_path, reference);
	while (result >= 0 && (result = store_entry_next(err, &entry, &item.image_part)) > 0) {
		if (recording_write(err, repacker->out, &item) < 0)
			return -1;
	}
	if (result == 0)
		return 0;
	err->status = EXIT_FAILED;
	return store_blame_image(err, &repacker->image);
}

static int take_chunk(struct error *err, struct repacker *repacker, const struct chunk *chunk)
{
	struct capture_item item = { 0 };

	if (chunk->header.type != CHUNK_END) {
		enum recording_parse_result result =
			recording_parse(chunk, &repacker->scratch, &item);

		if (result == RECORDING_UNKNOWN && chunk_unknown(err, &repacker->chunks, chunk) < 0)
			return -1;
		item.type = result == RECORDING_ITEM ? item.type : 0;
	}
	if (item.type == CAPTURE_IMAGE_PART && repacker->store.path &&
	    item.image_part.image == repacker->image.id)
		return image_parts_add(err, &repacker->parts, &item.image_part);
	if (store_parts(err, repacker) < 0)
		return -1;
	if (item.type == CAPTURE_REFERENCE && !repacker->store.path)
		return embed_parts(err, repacker, &item.reference);
	if (item.type == CAPTURE_IMAGE)
		capture_image_keep(&repacker->image, &repacker->image_path, &item.image);
	if (chunk->header.type != CHUNK_END)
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
	repacker->image.id = 0;
	return 0;
}

int repack(struct error *err, struct input *in, const char *store_path,
	   enum repack_direction direction, struct output *out)
{
	AUTO(repacker_deinit)
	struct repacker repacker = {
		{ .in = in, .format = &recording_format }, out, store_path, .image.path = ""
	};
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
