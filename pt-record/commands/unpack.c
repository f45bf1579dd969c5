/* Writes a recording out as a perf.data and a folder of code, for perf and other tools. */
#include <stdio.h>

#include "common/capture/capture_reader.h"
#include "common/cli/options.h"
#include "common/framing/image_pager.h"
#include "common/io/files.h"
#include "common/ptrec/image_index.h"
#include "common/store/store.h"
#include "common/util/notice.h"
#include "pt-record/commands/commands.h"
#include "pt-record/commands/data_mappings.h"
#include "pt-record/commands/perf_writer.h"
#include "pt-record/commands/symfs.h"
#include "pt-record/commands/unpack_folder.h"

struct unpacker {
	struct unpack_folder folder;
	struct output out;
	struct perf_writer perf;
	struct data_mappings data_mappings;
	bool has_begun, has_samples, has_loose_code, has_hooks, damaged;
	struct intern written_paths;
	struct image_index images;
	struct intern listed_paths; /* of the images whose build ids perf has been given */
	struct image_parts parts; /* of the image that is being read */
};

static void unpacker_deinit(struct unpacker *unpacker)
{
	output_deinit(&unpacker->out);
	unpack_folder_deinit(&unpacker->folder);
	perf_writer_deinit(&unpacker->perf);
	data_mappings_free(&unpacker->data_mappings);
	intern_free(&unpacker->written_paths);
	intern_free(&unpacker->listed_paths);
	image_index_free(&unpacker->images);
	image_parts_free(&unpacker->parts);
}

/* The parts are written from the assembled file, in which absent sections are marked as such. */
static int write_image(struct error *err, struct unpacker *unpacker,
		       const struct capture_image *image)
{
	const char *path = image->path;
	AUTO(elf_file_closep) struct elf_file *file = NULL;

	if (image_parts_assemble(err, &unpacker->parts, unpacker->parts.kinds, image->size, path,
				 &file) < 0) {
		err->status = EXIT_DAMAGED;
		return -1;
	}
	AUTO(close_fd) int fd = symfs_create(err, unpacker->folder.symfs, path, false);

	if (fd < 0) {
		if (err->errno_value != ENOSPC && err->errno_value != EACCES)
			err->status = EXIT_DAMAGED;
		return -1;
	}
	ARRAY_EACH(part, &unpacker->parts.parts) {
		if (part->kind && !file_write_at(fd, file->bytes.data + part->offset,
						 part->data.size, part->offset))
			return error_errno(err, "cannot write %s under symfs", path);
	}
	if (ftruncate(fd, (off_t)file->bytes.size) < 0 || close(take_fd(&fd)) < 0)
		return error_errno(err, "cannot write %s under symfs", path);
	return data_mappings_note_file(err, &unpacker->data_mappings, path, file);
}

/* perf knows one build id for each path. */
static int list_build_id(struct error *err, struct unpacker *unpacker,
			 const struct capture_image *image)
{
	uint32_t number;
	int is_new =
		intern_add(err, &unpacker->listed_paths, image->path, strlen(image->path), &number);

	if (is_new > 0)
		perf_writer_add_build_id(&unpacker->perf, image);
	return is_new < 0 ? -1 : 0;
}

static int write_first_version(struct error *err, struct unpacker *unpacker,
			       const struct capture_image *image)
{
	uint32_t number;
	int is_new = intern_add(err, &unpacker->written_paths, image->path, strlen(image->path),
				&number);

	if (is_new == 0)
		notice("%s was replaced during the recording; symfs has the first version",
		       image->path);
	if (is_new <= 0)
		return is_new;
	return list_build_id(err, unpacker, image) < 0 ? -1 : write_image(err, unpacker, image);
}

static int finish_image(struct error *err, struct unpacker *unpacker)
{
	const struct image_parts *parts = &unpacker->parts;
	const struct capture_image *image =
		parts->parts.count ? image_index_find(&unpacker->images, parts->parts.items->image)
				   : NULL;
	int result = image ? write_first_version(err, unpacker, image) : 0;

	image_parts_free(&unpacker->parts);
	return result;
}

static int take_part(struct error *err, struct unpacker *unpacker, const struct image_part *part)
{
	const struct image_parts *parts = &unpacker->parts;
	int result = parts->parts.count && parts->parts.items->image != part->image
			     ? finish_image(err, unpacker)
			     : 0;

	return image_parts_add(err, &unpacker->parts, part) < 0 ? -1 : result;
}

static int write_names(struct error *err, struct unpacker *unpacker,
		       const struct capture_attachment *attachment)
{
	AUTO(buffer_free) struct buffer text = { 0 };
	char path[64] = "/proc/kallsyms";
	uint32_t number;

	if (attachment->kind == ATTACHMENT_PERF_MAP)
		snprintf(path, sizeof(path), "/tmp/perf-%u.map", attachment->pid);
	else if (attachment->kind != ATTACHMENT_KALLSYMS)
		return 0;
	int is_new = intern_add(err, &unpacker->written_paths, path, strlen(path), &number);

	if (is_new < 0 || blob_append(err, attachment->data, &text) < 0)
		return -1;
	AUTO(close_fd) int fd = symfs_create(err, unpacker->folder.symfs, path, !is_new);

	if (fd < 0)
		return -1;
	return file_write_all(fd, text.data, text.size)
		       ? 0
		       : error_errno(err, "cannot write %s under symfs", path);
}

static int unpack_item(struct error *err, struct unpacker *unpacker,
		       const struct capture_item *item)
{
	switch (item->type) {
	case CAPTURE_INFO:
		if (unpacker->has_begun)
			return error_set(
				err,
				"several recordings are joined in the input; unpack them one at a time");
		unpacker->has_begun = true;
		if (item->info.is_untimed)
			notice("the recording has no time stamps, so the times in perf.data only show the order of its samples");
		return perf_writer_begin(err, &unpacker->perf, &item->info);
	case CAPTURE_SIDEBAND:
		data_mappings_note_sideband(&unpacker->data_mappings, item->sideband.sample_type,
					    item->sideband.records);
		return perf_writer_add_sideband(err, &unpacker->perf, item->sideband.sample_type,
						item->sideband.records);
	case CAPTURE_TRACE:
		return perf_writer_add_trace(err, &unpacker->perf, &item->trace);
	case CAPTURE_SAMPLES:
		unpacker->has_samples = true;
		return perf_writer_add_samples(err, &unpacker->perf, &item->samples);
	case CAPTURE_ROUND:
		return item->round_time == UINT64_MAX
			       ? perf_writer_end_snapshot(err, &unpacker->perf)
			       : 0;
	case CAPTURE_IMAGE:
		return image_index_add(err, &unpacker->images, item->image);
	case CAPTURE_IMAGE_PART:
		return take_part(err, unpacker, &item->image_part);
	case CAPTURE_ATTACHMENT:
		return write_names(err, unpacker, &item->attachment);
	default:
		unpacker->has_loose_code |= item->type == CAPTURE_MEMORY;
		unpacker->has_hooks |= item->type == CAPTURE_HOOKS;
		return 0;
	}
}

/* Turns an error from damaged input into a notice, so that only the damaged part is lost. */
static int tolerate_damage(const struct error *err, struct unpacker *unpacker, int result)
{
	if (result >= 0 || err->status != EXIT_DAMAGED)
		return result;
	notice("%s; left out", err->message);
	unpacker->damaged = true;
	return 0;
}

static int write_data_mappings(struct error *err, struct unpacker *unpacker)
{
	AUTO(buffer_free) struct buffer records = { 0 };

	if (!unpacker->has_samples)
		return 0;
	if (data_mappings_encode(err, &unpacker->data_mappings, &records) < 0)
		return -1;
	return perf_writer_add_sideband(err, &unpacker->perf, SIDEBAND_SAMPLE_TYPE,
					buffer_span(&records));
}

static int unpack_items(struct error *err, struct unpacker *unpacker, struct capture_reader *reader)
{
	struct capture_item item;
	int result;

	while ((result = capture_next(err, reader, &item)) > 0) {
		if (tolerate_damage(err, unpacker, unpack_item(err, unpacker, &item)) < 0)
			return -1;
	}
	if (result < 0)
		return -1;
	if (!unpacker->has_begun)
		return error_damaged(err, "%s ends before its first chunk; nothing can be read",
				     capture_name(reader));
	if (tolerate_damage(err, unpacker, finish_image(err, unpacker)) < 0)
		return -1;
	ARRAY_EACH(image, &unpacker->images.images) {
		if (list_build_id(err, unpacker, image) < 0)
			return -1;
	}
	if (write_data_mappings(err, unpacker) < 0 || perf_writer_finish(err, &unpacker->perf) < 0)
		return -1;
	if (unpacker->has_hooks)
		notice("perf.data has no place for the instrument engine's calls, so it holds only the samples");
	if (unpacker->has_loose_code)
		notice("perf.data has no place for the recording's JIT or kernel code, so perf will not decode those parts");
	return output_finish(err, &unpacker->out);
}

int unpack_command(struct error *err, int argc, char **argv)
{
	AUTO(unpacker_deinit) struct unpacker unpacker = { .perf.out = &unpacker.out };
	AUTO(capture_closep) struct capture_reader *reader = NULL;
	AUTO(array_free) string_list operands = { 0 };
	const char *store = NULL;
	const struct option_spec option = {
		"store", 0,	OPTION_STRING,
		&store,	 "DIR", "where the recording keeps its code (default: $PT_STORE)"
	};
	const struct command_spec command = {
		.options = &option,
		.option_count = 1,
		.name = "pt-record unpack",
		.usage =
			"Usage: pt-record unpack FILE DIR\nWrites a recording out as DIR/perf.data, and its code under DIR/symfs.",
		.examples = "Example:\n  pt-record unpack spike.ptrec spike\n"
			    "  perf script -i spike/perf.data --symfs spike/symfs --itrace=cre",
	};
	int parsed = options_parse(err, &command, argc, argv, &operands);

	if (parsed <= 0)
		return parsed;
	if (operands.count != 2)
		return error_usage(
			err, "unpack takes a recording and a folder: pt-record unpack FILE DIR");
	if (capture_open(err, operands.items[0], &reader) < 0)
		return -1;
	if (capture_is_perf_data(reader))
		return error_set(err, "%s is a perf.data already; unpack takes a recording",
				 capture_name(reader));
	capture_use_store(reader, store_chosen(store), true);
	if (unpack_folder_open(err, &unpacker.folder, operands.items[1], &unpacker.out) < 0 ||
	    unpack_items(err, &unpacker, reader) < 0 ||
	    unpack_folder_commit(err, &unpacker.folder) < 0)
		return -1;
	return unpacker.damaged || capture_damaged(reader) ? EXIT_DAMAGED : EXIT_DONE;
}
