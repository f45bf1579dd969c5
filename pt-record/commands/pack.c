/* Makes a recording of a perf.data, with the code that it names taken from this host. */
#include "common/capture/capture_reader.h"
#include "common/cli/options.h"
#include "common/framing/destination.h"
#include "common/ptrec/recording_chunks.h"
#include "common/util/notice.h"
#include "pt-record/commands/commands.h"
#include "pt-record/commands/perf_code.h"
#include "pt-record/commands/repack.h"

#define SAMPLES_HELD (4 * MIB)
/* All of the sideband comes before the samples, so one made-up process holds the code of all
 * processes at all times. */
#define ANY_PROCESS 1

struct packer {
	struct output out;
	struct perf_code code;
	struct processes mapped;
	struct buffer samples; /* packed, and not written yet */
	uint64_t sample_count;
};

static void packer_deinit(struct packer *packer)
{
	output_deinit(&packer->out);
	perf_code_free(&packer->code);
	processes_free(&packer->mapped);
	buffer_free(&packer->samples);
}

static int gather_code(struct error *err, struct packer *packer, const struct capture_item *item)
{
	struct cursor records = cursor_over(item->sideband.records);
	struct sideband_record record;

	while (sideband_next(&records, item->sideband.sample_type, &record)) {
		if (!sideband_maps_code(&record) || record.pid == UNKNOWN_ID)
			continue;
		if (perf_code_take_mapping(err, &packer->code, &record) < 0)
			return -1;
		record.pid = record.tid = ANY_PROCESS;
		if (processes_apply(err, &packer->mapped, &record, 0) < 0)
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
	    perf_code_take_samples(err, &packer->code, &packer->samples) < 0 ||
	    packed_samples_expand(err, buffer_span(&packer->samples), write_item, &packer->out) < 0)
		return -1;
	packer->samples.size = 0;
	return 0;
}

/* Packs the samples, which drops the program's data: perf's stack copies hold it, and a recording
 * must not. */
static int scrub_samples(struct error *err, struct packer *packer,
			 const struct capture_samples *samples)
{
	struct sample_kind kind = { samples->cause, samples->period, .layout = samples->layout };
	struct process *code = processes_find(&packer->mapped, ANY_PROCESS);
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
		return perf_code_note_build_id(err, &packer->code, &item->image);
	if (item->type == CAPTURE_ATTACHMENT)
		return perf_code_take_attachment(err, &packer->code, item);
	if (item->type == CAPTURE_INFO) {
		item->info.writer = "pt-record " PT_TOOLS_VERSION;
		packer->code.has_only_samples = capture_has_only_samples(&item->info);
	}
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

/* Output that is made from damaged input lacks parts, so it must not replace that input. */
static int finish(struct error *err, struct output *out, const char *input, const char *output,
		  bool is_damaged)
{
	if (is_damaged && destination_spare_inputs(err, output, &input, 1) < 0)
		return error_damaged(
			err, "%s is damaged, so it is left as it is; name another file with -o",
			output);
	if (output_finish(err, out) < 0)
		return -1;
	return is_damaged ? EXIT_DAMAGED : EXIT_DONE;
}

static int pack_recording(struct error *err, struct input *in, const char *store,
			  bool is_self_contained, struct output *out)
{
	if (!store && !is_self_contained)
		return error_set(
			err,
			"%s is a recording already; pack takes a perf.data, or a recording with --store or --self-contained",
			input_name(in));
	return repack(err, in, store, is_self_contained ? REPACK_SELF_CONTAINED : REPACK_INTO_STORE,
		      out);
}

/* Like pack_recording, it returns 1 if the input was damaged, 0, or -1. */
static int pack_perf_data(struct error *err, struct packer *packer, struct capture_reader *reader,
			  const char *store)
{
	if ((store && store_open(err, &packer->code.store, store, STORE_ADD) < 0) ||
	    pack_items(err, packer, reader) < 0)
		return -1;
	if (packer->code.missing_count)
		notice("%u mapped file%s not embedded; pack on the host that recorded, or give --symfs",
		       packer->code.missing_count,
		       packer->code.missing_count == 1 ? " is" : "s are");
	chunk_write_end(&packer->out, capture_damaged(reader));
	return capture_damaged(reader);
}

int pack_command(struct error *err, int argc, char **argv)
{
	AUTO(packer_deinit) struct packer packer = { .code.out = &packer.out };
	AUTO(capture_closep) struct capture_reader *reader = NULL;
	AUTO(array_free) string_list files = { 0 };
	const char *output = NULL, *store = NULL, *event = NULL;
	bool is_self_contained = false;
	const struct option_spec options[] = {
		{ "output", 'o', OPTION_STRING, &output, "FILE",
		  "an earlier file is kept as FILE.old; default: standard output" },
		{ "embed", 0, OPTION_CHOICE, &packer.code.embedding, EMBEDDING_CHOICES,
		  "what to keep of each mapped file" },
		{ "event", 0, OPTION_STRING, &event, "NAME",
		  "of a perf.data with several events, read this one's samples" },
		{ "symfs", 0, OPTION_STRING, &packer.code.symfs, "DIR",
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

	const char *input = files.count ? files.items[0] : "-";

	if (capture_open_event(err, input, event, &reader) < 0 ||
	    destination_open(err, &packer.out, output, RECORDING_OUTPUT) < 0)
		return -1;
	store = store_chosen(store);

	int damaged =
		capture_is_perf_data(reader)
			? pack_perf_data(err, &packer, reader, is_self_contained ? NULL : store)
			: pack_recording(err, capture_input(reader), store, is_self_contained,
					 &packer.out);

	return damaged < 0 ? -1 : finish(err, &packer.out, input, output, damaged);
}
