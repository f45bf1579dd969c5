/* Makes a recording of a perf.data, with the code that it names taken from this host. */
#include "common/capture/capture_reader.h"
#include "common/cli/options.h"
#include "common/ptrec/local_files.h"
#include "common/ptrec/recording_chunks.h"
#include "common/store/store.h"
#include "common/util/hash.h"
#include "common/util/notice.h"
#include "pt-record/commands/commands.h"
#include "pt-record/commands/repack.h"
#include "pt-record/recording/packed_samples.h"
#include "pt-record/settings/embedding.h"

#define SAMPLES_HELD (4 * MIB)
/* All of the sideband comes before the samples, so one process stands for all code at any time. */
#define ANY_PROCESS 1

struct packer {
	struct output out;
	const char *symfs;
	enum embedding embedding;
	struct store store; /* open if code goes there */
	struct intern listed_paths, seen_files;
	ARRAY(struct build_id) listed_ids; /* by the number in listed_paths */
	struct map jit_files_read; /* by pid: a mask of attachment kinds */
	unsigned missing_count;
	struct processes code;
	struct buffer samples; /* packed, and not written yet */
	uint64_t sample_count;
};

static void packer_deinit(struct packer *packer)
{
	output_deinit(&packer->out);
	store_close(&packer->store);
	intern_free(&packer->listed_paths);
	intern_free(&packer->seen_files);
	array_free(&packer->listed_ids);
	map_free(&packer->jit_files_read);
	processes_free(&packer->code);
	buffer_free(&packer->samples);
}

static int note_build_id(struct error *err, struct packer *packer,
			 const struct capture_image *image)
{
	uint32_t number;

	if (intern_add(err, &packer->listed_paths, image->path, strlen(image->path), &number) < 0 ||
	    ARRAY_EXTEND(err, &packer->listed_ids, number + 1) < 0)
		return -1;
	packer->listed_ids.items[number] = image->build_id;
	return 0;
}

static int write_part(struct error *err, void *out, const struct image_part *part)
{
	return recording_write(
		err, out,
		&(struct capture_item){ .type = CAPTURE_IMAGE_PART, .image_part = *part });
}

static int embed_image(struct error *err, struct packer *packer, struct capture_image image)
{
	unsigned kinds = embedding_parts(packer->embedding);
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	struct error problem;

	if (local_image_open(&problem, image.path, &image.build_id, packer->symfs, &file) == 0) {
		image.size = file->bytes.size;
		image.build_id = file->build_id;
	} else if (kinds && ++packer->missing_count <= 10) {
		notice("no code for %s: %s", image.path, problem.message);
	}
	if (recording_write(err, &packer->out,
			    &(struct capture_item){ .type = CAPTURE_IMAGE, .image = image }) < 0)
		return -1;
	if (!file || !kinds)
		return 0;
	if (packer->store.path)
		return store_write_file(err, &packer->store, &image, file, kinds, &packer->out);
	return image_split(err, file, image.id, kinds, write_part, &packer->out);
}

static int embed_mapped_file(struct error *err, struct packer *packer,
			     const struct sideband_record *record)
{
	struct capture_image image = { .device = record->mmap.device,
				       .inode = record->mmap.inode,
				       .build_id = record->mmap.build_id,
				       .path = record->mmap.path };
	uint32_t listed = intern_find(&packer->listed_paths, image.path, strlen(image.path));
	AUTO(buffer_free) struct buffer key = { 0 };

	if (!image.build_id.size && listed)
		image.build_id = packer->listed_ids.items[listed];
	buffer_append(&key, (uint64_t[]){ image.device, image.inode }, 2 * sizeof(uint64_t));
	buffer_append(&key, &image.build_id, sizeof(image.build_id));
	buffer_append_string(&key, image.path);
	int is_new = buffer_check(err, &key) < 0
			     ? -1
			     : intern_add(err, &packer->seen_files, key.data, key.size, &image.id);

	return is_new <= 0 ? is_new : embed_image(err, packer, image);
}

static int attach_jit_file(struct error *err, struct packer *packer,
			   const struct sideband_record *record)
{
	AUTO(buffer_free) struct buffer contents = { 0 };
	unsigned already_read = (unsigned)map_get(&packer->jit_files_read, record->pid);
	struct capture_item item = { .type = CAPTURE_ATTACHMENT, .attachment.pid = record->pid };

	item.attachment.kind = local_jit_file_read(record, packer->symfs, already_read, &contents);
	if (!item.attachment.kind)
		return 0;
	for (struct cursor rest = cursor_over(buffer_span(&contents)); cursor_left(&rest);) {
		item.attachment.data =
			blob_plain(cursor_span(&rest, min_u64(cursor_left(&rest), 4 * MIB)));
		if (recording_write(err, &packer->out, &item) < 0)
			return -1;
	}
	return map_put(err, &packer->jit_files_read, record->pid,
		       already_read | 1u << item.attachment.kind);
}

static int gather_code(struct error *err, struct packer *packer, const struct capture_item *item)
{
	struct cursor records = cursor_over(item->sideband.records);
	struct sideband_record record;

	while (sideband_next(&records, item->sideband.sample_type, &record)) {
		if (!sideband_maps_code(&record) || record.pid == UNKNOWN_ID)
			continue;
		if (attach_jit_file(err, packer, &record) < 0)
			return -1;
		if (mapping_path_is_image(record.mmap.path) &&
		    !ends_with(record.mmap.path, ".dump") &&
		    embed_mapped_file(err, packer, &record) < 0)
			return -1;
		record.pid = record.tid = ANY_PROCESS;
		if (processes_apply(err, &packer->code, &record, 0) < 0)
			return -1;
	}
	return 0;
}

static int write_item(struct error *err, void *out, const struct capture_item *item)
{
	return recording_write(err, out, item);
}

static int write_samples(struct error *err, struct packer *packer)
{
	if (buffer_check(err, &packer->samples) < 0 ||
	    packed_samples_expand(err, buffer_span(&packer->samples), write_item, &packer->out) < 0)
		return -1;
	packer->samples.size = 0;
	return 0;
}

/* perf's stack copies hold the program's data, and a recording must not. */
static int scrub_samples(struct error *err, struct packer *packer,
			 const struct capture_samples *samples)
{
	struct sample_kind kind = { samples->cause, samples->period, .layout = samples->layout };
	struct process *code = processes_find(&packer->code, ANY_PROCESS);
	struct cursor records = cursor_over(samples->records);
	struct sample sample;

	while (sample_next(&records, &samples->layout, &sample))
		packed_sample_append(&packer->samples, kind, &sample, code, packer->sample_count++);
	return packer->samples.size < SAMPLES_HELD ? 0 : write_samples(err, packer);
}

static int pack_item(struct error *err, struct packer *packer, struct capture_item *item)
{
	if (item->type == CAPTURE_SAMPLES)
		return scrub_samples(err, packer, &item->samples);
	if (item->type == CAPTURE_IMAGE)
		return note_build_id(err, packer, &item->image);
	if (item->type == CAPTURE_INFO)
		item->info.writer = "pt-record " PT_TOOLS_VERSION;
	if (write_samples(err, packer) < 0 ||
	    (item->type == CAPTURE_SIDEBAND && gather_code(err, packer, item) < 0))
		return -1;
	return recording_write(err, &packer->out, item);
}

static int pack_items(struct error *err, struct packer *packer, struct capture_reader *reader)
{
	struct capture_item item;
	int result;

	while ((result = capture_next(err, reader, &item)) > 0) {
		if (pack_item(err, packer, &item) < 0)
			return -1;
	}
	return result < 0 ? -1 : write_samples(err, packer);
}

/* The output may be the input itself, which then stays as FILE.old. */
static int pack_recording(struct error *err, struct input *in, const char *store,
			  bool is_self_contained, const char *output)
{
	AUTO(output_deinit) struct output out = { 0 };
	int damaged;

	if (!store && !is_self_contained)
		return error_set(
			err,
			"%s is a recording already; pack takes a perf.data, or a recording with --store or --self-contained",
			input_name(in));
	if (output_open(err, &out, output, OUTPUT_BINARY | OUTPUT_PRIVATE | OUTPUT_KEEP_OLD) < 0 ||
	    (damaged = repack(err, in, store,
			      is_self_contained ? REPACK_SELF_CONTAINED : REPACK_INTO_STORE,
			      &out)) < 0 ||
	    output_finish(err, &out) < 0)
		return -1;
	return damaged ? EXIT_DAMAGED : EXIT_DONE;
}

int pack_command(struct error *err, int argc, char **argv)
{
	AUTO(packer_deinit) struct packer packer = { 0 };
	AUTO(capture_closep) struct capture_reader *reader = NULL;
	AUTO(array_free) string_list files = { 0 };
	const char *output = NULL, *store = NULL;
	bool is_self_contained = false;
	const struct option_spec options[] = {
		{ "output", 'o', OPTION_STRING, &output, "FILE",
		  "an earlier file is kept as FILE.old; default: standard output" },
		{ "embed", 0, OPTION_CHOICE, &packer.embedding, EMBEDDING_CHOICES,
		  "what to keep of each mapped file" },
		{ "symfs", 0, OPTION_STRING, &packer.symfs, "DIR",
		  "look here for the mapped files" },
		{ "store", 0, OPTION_STRING, &store, "DIR",
		  "keep the code in this folder (default: $PT_STORE)" },
		{ "self-contained", 0, OPTION_FLAG, &is_self_contained, NULL,
		  "put the code in the recording, taking it from the store if it is there" },
	};
	const struct command_spec command = {
		.name = "pt-record pack",
		.usage = "Usage: pt-record pack [options] PERF.DATA|RECORDING\n"
			 "Makes a recording of a perf.data; run that on the host that recorded.\n"
			 "Or moves a recording's code into a store, or back out of it.",
		.examples =
			"Examples:\n  perf record -e intel_pt//u -- ./server; pt-record pack perf.data -o server.ptrec\n"
			"  pt-record pack --store archive/code spike.ptrec -o archive/spike.ptrec\n"
			"  pt-record pack --store archive/code --self-contained archive/spike.ptrec -o spike.ptrec",
		.options = options,
		.option_count = COUNT_OF(options),
	};
	int parsed = options_parse(err, &command, argc, argv, &files);

	if (parsed <= 0)
		return parsed;
	if (files.count > 1)
		return error_usage(
			err, "pack takes one perf.data or recording, and its output after -o");
	if (capture_open(err, files.count ? files.items[0] : "-", &reader) < 0)
		return -1;
	store = store_chosen(store);
	if (!capture_is_perf_data(reader))
		return pack_recording(err, capture_input(reader), store, is_self_contained, output);
	if (store && !is_self_contained && store_open(err, &packer.store, store, STORE_ADD) < 0)
		return -1;
	if (output_open(err, &packer.out, output,
			OUTPUT_BINARY | OUTPUT_PRIVATE | OUTPUT_KEEP_OLD) < 0 ||
	    pack_items(err, &packer, reader) < 0)
		return -1;
	if (packer.missing_count)
		notice("%u mapped file%s not embedded; pack on the host that recorded, or give --symfs",
		       packer.missing_count, packer.missing_count == 1 ? " is" : "s are");
	chunk_write_end(&packer.out, capture_damaged(reader));
	if (output_finish(err, &packer.out) < 0)
		return -1;
	return capture_damaged(reader) ? EXIT_DAMAGED : EXIT_DONE;
}
