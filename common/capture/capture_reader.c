/* Opens a capture of either form, and reads the items of a recording. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/arch/architecture.h"
#include "common/capture/capture_reader.h"
#include "common/capture/earlier_trace.h"
#include "common/capture/stored_code.h"
#include "common/perf_data/reader.h"
#include "common/ptrec/recording_chunks.h"
#include "common/util/command_line.h"

struct capture_reader {
	struct chunk_reader chunks;
	struct perf_reader *perf;
	struct buffer scratch, command;
	struct part_file *part_file;
	struct stored_code stored;
	struct earlier_trace earlier;
	bool awaits_info;
	bool has_held_item;
	struct capture_item held_item;
};

static int open_capture(struct error *err, struct input *in, const char *folder, const char *event,
			struct capture_reader **ret)
{
	AUTO(capture_closep) struct capture_reader *reader = calloc(1, sizeof(*reader));
	enum input_kind kind;

	if (!reader) {
		input_close(in);
		return error_memory(err);
	}
	reader->chunks = (struct chunk_reader){ .in = in, .format = &recording_format };
	if (input_identify(err, in, &kind) < 0)
		return -1;
	if (kind != INPUT_RECORDING && kind != INPUT_PERF_DATA)
		return input_refuse(err, in, "a recording or a perf.data");
	if (kind == INPUT_RECORDING && event)
		return error_usage(err, "--event is for a perf.data, and %s is a recording",
				   input_name(in));
	if (kind == INPUT_PERF_DATA &&
	    perf_reader_create(err, in, folder, event, &reader->perf) < 0)
		return -1;
	*ret = TAKE(reader);
	return 0;
}

int capture_open_input(struct error *err, struct input *in, struct capture_reader **ret)
{
	return open_capture(err, in, NULL, NULL, ret);
}

int capture_open(struct error *err, const char *path, struct capture_reader **ret)
{
	return capture_open_event(err, path, NULL, ret);
}

int capture_open_event(struct error *err, const char *path, const char *event,
		       struct capture_reader **ret)
{
	char data[PATH_MAX];
	struct stat status;
	struct input *in;

	snprintf(data, sizeof(data), "%s/data", path);
	bool is_perf_folder = stat(data, &status) == 0 && S_ISREG(status.st_mode);

	if (input_open(err, is_perf_folder ? data : path, &in) < 0)
		return -1;
	return open_capture(err, in, is_perf_folder ? path : NULL, event, ret);
}

void capture_close(struct capture_reader *reader)
{
	if (!reader)
		return;
	perf_reader_destroy(reader->perf);
	input_close(reader->chunks.in);
	buffer_free(&reader->scratch);
	buffer_free(&reader->command);
	part_file_release(reader->part_file);
	stored_code_deinit(&reader->stored);
	earlier_trace_clear(&reader->earlier);
	free(reader);
}

/* Notes where the part's bytes lie in the input file, so that whoever keeps the part need not copy
 * them. They are the end of the chunk just read. */
static int note_position(struct error *err, struct capture_reader *reader, struct image_part *part)
{
	int fd = input_plain_file(reader->chunks.in);

	if (fd >= 0 && !reader->part_file && part_file_create(err, fd, &reader->part_file) < 0)
		return -1;
	part->file = reader->part_file;
	part->position = input_offset(reader->chunks.in) - part->data.bytes.size;
	return 0;
}

/* Saves the item for the next call, and turns `item` into one of `type`. */
static void hold_back(struct capture_reader *reader, struct capture_item *item,
		      enum capture_item_type type)
{
	reader->held_item = *item;
	reader->has_held_item = true;
	item->type = type;
}

/* Returns 1 with an item, 0 for a chunk that holds none, or -1. */
static int read_item(struct error *err, struct capture_reader *reader, const struct chunk *chunk,
		     struct capture_item *item)
{
	if (chunk->header.type == CHUNK_END)
		return 0;
	enum recording_parse_result result = recording_parse(chunk, &reader->scratch, item);

	if (result == RECORDING_UNKNOWN)
		return chunk_unknown(err, &reader->chunks, chunk);
	if (result == RECORDING_MALFORMED) {
		chunk_malformed(&reader->chunks, chunk);
		item->type = CAPTURE_DAMAGE;
	}
	if (item->type == CAPTURE_INFO) {
		reader->command.size = 0;
		command_line_unpad(&reader->command, item->info.command);
		item->info.command = buffer_text(&reader->command);
	}
	if (item->type == CAPTURE_INFO && !architecture_is_x86(item->info.architecture))
		return error_set(
			err,
			"%s is a recording of the architecture %s; this version reads only x86's",
			capture_name(reader), item->info.architecture);
	if (item->type == CAPTURE_IMAGE_PART && note_position(err, reader, &item->image_part) < 0)
		return -1;
	int lacks_start = earlier_trace_take(err, &reader->earlier, item);

	if (lacks_start < 0)
		return -1;
	if (lacks_start && !reader->chunks.damaged)
		chunk_malformed(&reader->chunks, chunk);
	/* If the INFO chunk was lost to damage, the rest can still be read with defaults. */
	if (reader->awaits_info && item->type != CAPTURE_INFO) {
		hold_back(reader, item, CAPTURE_INFO);
		capture_info_default(&item->info);
	} else if (lacks_start) {
		hold_back(reader, item, CAPTURE_DAMAGE);
	}
	reader->awaits_info = false;
	return 1;
}

static int next_item(struct error *err, struct capture_reader *reader, struct capture_item *ret)
{
	if (reader->perf)
		return perf_reader_next(err, reader->perf, ret);
	if (reader->has_held_item) {
		reader->has_held_item = false;
		*ret = reader->held_item;
		return 1;
	}
	for (;;) {
		bool was_in_file = reader->chunks.in_file;
		struct chunk chunk;
		int result = chunk_next(err, &reader->chunks, &chunk);

		if (result <= CHUNK_INPUT_ENDED)
			return result;
		if (result == CHUNK_FILE_BEGINS) {
			reader->awaits_info = true;
			earlier_trace_clear(&reader->earlier);
		}
		if (result == CHUNK_DAMAGE && was_in_file && !reader->awaits_info) {
			ret->type = CAPTURE_DAMAGE;
			return 1;
		}
		if (result == CHUNK_READ && (result = read_item(err, reader, &chunk, ret)))
			return result;
	}
}

int capture_next(struct error *err, struct capture_reader *reader, struct capture_item *ret)
{
	int result = stored_code_next(err, &reader->stored, &reader->chunks, ret);

	if (result == 0 && (result = next_item(err, reader, ret)) > 0 &&
	    stored_code_note(err, &reader->stored, &reader->chunks, ret) < 0)
		return -1;
	return result;
}

void capture_use_store(struct capture_reader *reader, const char *path, bool needs_all)
{
	reader->stored =
		(struct stored_code){ .is_wanted = true, .path = path, .needs_all = needs_all };
}

const char *capture_name(const struct capture_reader *reader)
{
	return input_name(reader->chunks.in);
}

struct input *capture_input(const struct capture_reader *reader)
{
	return reader->chunks.in;
}

bool capture_is_perf_data(const struct capture_reader *reader)
{
	return reader->perf != NULL;
}

bool capture_damaged(const struct capture_reader *reader)
{
	return reader->perf ? perf_reader_damaged(reader->perf) : reader->chunks.damaged;
}

bool capture_may_block(const struct capture_reader *reader)
{
	return !reader->perf && input_may_block(reader->chunks.in);
}

void capture_keep_quiet(struct capture_reader *reader)
{
	reader->chunks.is_quiet = true;
}

int capture_prepare_rewind(struct error *err, struct capture_reader *reader)
{
	capture_keep_quiet(reader);
	return reader->perf || input_make_seekable(err, reader->chunks.in) >= 0 ? 0 : -1;
}

int capture_rewind(struct error *err, struct capture_reader *reader)
{
	if (reader->perf) {
		perf_reader_rewind(reader->perf);
		return 0;
	}
	reader->chunks =
		(struct chunk_reader){ .in = reader->chunks.in, .format = &recording_format };
	return input_rewind(err, reader->chunks.in);
}
