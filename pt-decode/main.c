#include <inttypes.h>

#include "common/cli/jobs.h"
#include "common/cli/tool.h"
#include "common/framing/destination.h"
#include "common/ptev/event_text.h"
#include "common/store/store.h"
#include "common/util/heap.h"
#include "common/util/notice.h"
#include "pt-decode/input/capture_input.h"
#include "pt-decode/input/raw_input.h"

struct command_line {
	struct decode_options decode;
	struct raw_options raw;
	string_list files;
	const char *output, *time, *store, *event;
	bool branches, insns, packets, is_strict;
	uint64_t thread_count;
};

static void command_line_deinit(struct command_line *line)
{
	raw_options_deinit(&line->raw);
	array_free(&line->files);
}

static int parse_command_line(struct error *err, int argc, char **argv, struct command_line *line)
{
	const struct option_spec options[] = {
		{ .help = "What to decode (by default: calls, returns, jumps between functions, kernel entries, gaps, triggers)" },
		{ "branches", 0, OPTION_FLAG, &line->branches, NULL,
		  "also every branch, taken or not" },
		{ "insns", 0, OPTION_FLAG, &line->insns, NULL, "also every instruction" },
		{ "disassemble", 0, OPTION_FLAG, &line->decode.disassembles, NULL,
		  "--insns, with each instruction's text" },
		{ "packets", 0, OPTION_FLAG, &line->packets, NULL,
		  "the packets themselves, as text" },
		{ "counts", 0, OPTION_FLAG, &line->decode.counts, NULL,
		  "the instructions and cycles between events" },
		{ "snapshot", 0, OPTION_NUMBER, &line->decode.snapshot, "N",
		  "only this snapshot; 0 is the baseline" },
		{ "time", 0, OPTION_STRING, &line->time, "FROM..TO",
		  "only this time: time_ns values, +DURATION from the start, or -DURATION from the end" },
		{ "event", 0, OPTION_STRING, &line->event, "NAME",
		  "of a perf.data with several events, read this one's samples" },
		{ .help = "Output" },
		{ "output", 'o', OPTION_STRING, &line->output, "FILE", "default: standard output" },
		{ "text", 0, OPTION_FLAG, &line->decode.as_text, NULL,
		  "tab-separated text; the default on a terminal" },
		{ "strict", 0, OPTION_FLAG, &line->is_strict, NULL,
		  "exit with 3 if the trace has gaps" },
		{ .help = "How" },
		{ "jobs", 'j', OPTION_NUMBER, &line->thread_count, "N",
		  "decode on N threads; " JOBS_HELP },
		{ "engine", 0, OPTION_CHOICE, &line->decode.engine, "fast|libipt",
		  "libipt is Intel's decoder, the reference" },
		{ "symfs", 0, OPTION_STRING, &line->decode.symfs, "DIR",
		  "look here for files that the input does not hold" },
		{ "store", 0, OPTION_STRING, &line->store, "DIR",
		  "where the recording keeps its code (default: $PT_STORE)" },
		{ .help = "Raw trace" },
		{ "raw", 0, OPTION_STRING, &line->raw.path, "FILE", "decode bare PT packets" },
		{ "elf", 0, OPTION_LIST, &line->raw.elf_files, "FILE[:BASE]",
		  "code from an ELF file; may be repeated" },
		{ "image", 0, OPTION_LIST, &line->raw.images, "FILE[:OFFSET-END]:ADDRESS",
		  "code from bare bytes; may be repeated" },
		{ "cpu", 0, OPTION_STRING, &line->raw.cpu, "F/M[/S]",
		  "the CPU's family and model, for its errata" },
		{ "address-filter", 0, OPTION_LIST, &line->raw.filters, "START-END",
		  "a range that tracing was limited to" },
		{ "mtc-period", 0, OPTION_NUMBER, &line->raw.mtc_period, "N",
		  "as it was recorded" },
		{ "tsc-ctc", 0, OPTION_STRING, &line->raw.tsc_ctc, "N:D",
		  "the ratio of the TSC to the crystal clock" },
		{ "nominal-ratio", 0, OPTION_NUMBER, &line->raw.nominal_ratio, "N",
		  "the TSC's rate over 100 MHz" },
		{ "time-conversion", 0, OPTION_STRING, &line->raw.time_conversion,
		  "MULT:SHIFT:ZERO", "perf's, from ticks to nanoseconds" },
	};
	const struct command_spec command = {
		.name = "pt-decode",
		.usage =
			"Usage: pt-decode [options] [FILE...]\n"
			"Turns a recording or a perf.data into a stream of what the CPU did, and when.",
		.examples =
			"Examples:\n"
			"  pt-decode spike.ptrec | pt-symbolize | pt-export -o spike.pftrace\n"
			"  pt-decode --text --time -2ms.. spike.ptrec | less\n"
			"  pt-decode --symfs ./sysroot perf.data > events.ptev\n"
			"  pt-decode --raw trace.pt --elf ./hello --cpu 6/85/4 --disassemble --text",
		.options = options,
		.option_count = COUNT_OF(options),
	};

	return options_parse(err, &command, argc, argv, &line->files);
}

static int check_command_line(struct error *err, struct command_line *line)
{
	struct decode_options *options = &line->decode;

	line->insns |= options->disassembles;
	if (line->packets && (line->branches || line->insns || options->counts))
		return error_usage(
			err,
			"--packets does not follow the code, so it cannot go with --branches, --insns or --counts");
	if (jobs_check(err, line->thread_count) < 0)
		return -1;
	if (line->raw.path ? line->files.count > 0 : raw_options_given(&line->raw))
		return error_usage(
			err,
			"raw trace is named as --raw FILE, with no other file; only then do --elf, --image and the clock options apply");
	if (line->raw.path && line->event)
		return error_usage(err, "--event is for a perf.data, and not for --raw");
	if (options->symfs && access(options->symfs, X_OK) < 0)
		return error_errno(err, "--symfs %s", options->symfs);
	if (line->store && access(line->store, X_OK) < 0)
		return error_errno(err, "--store %s", line->store);
	if (line->packets)
		options->level = LEVEL_PACKETS;
	else if (line->insns || line->branches)
		options->level = line->insns ? LEVEL_INSNS : LEVEL_BRANCHES;
	options->thread_count = (unsigned)line->thread_count;
	if (!line->raw.path && !line->files.count && ARRAY_PUSH(err, &line->files, "-") < 0)
		return -1;
	if (line->raw.path)
		return destination_spare_inputs(err, line->output, &line->raw.path, 1);
	return destination_spare_inputs(err, line->output, line->files.items, line->files.count);
}

static int decode_file(struct error *err, const char *path, const struct command_line *line,
		       const struct time_range *range, struct output *out, struct kept_code *kept,
		       struct decode_totals *totals)
{
	AUTO(capture_closep) struct capture_reader *reader = NULL;

	if (capture_open_event(err, path, line->event, &reader) < 0)
		return -1;
	capture_use_store(reader, store_chosen(line->store), false);
	return decode_capture(err, reader, strcmp(path, "-") == 0 ? "" : path, line->decode, range,
			      out, kept, totals);
}

/* Returns the number of gaps. */
static uint64_t report_gaps(const struct decode_totals *totals)
{
	AUTO(buffer_free) struct buffer causes = { 0 };
	uint64_t sum = 0;

	for (unsigned cause = 0; cause < GAP_CAUSE_COUNT; cause++) {
		if (totals->gap_counts[cause])
			buffer_printf(&causes, "%s%" PRIu64 " %s", sum ? ", " : "",
				      totals->gap_counts[cause], gap_cause_name(cause));
		sum += totals->gap_counts[cause];
	}
	if (sum)
		notice("%" PRIu64 " gap%s in the trace: %s", sum, sum == 1 ? "" : "s",
		       buffer_text(&causes));
	return sum;
}

static int run(struct error *err, int argc, char **argv)
{
	AUTO(command_line_deinit)
	struct command_line line = { .decode.snapshot = UINT64_MAX,
				     .thread_count = jobs_default() };
	AUTO(output_deinit) struct output out = { 0 };
	AUTO(kept_code_deinit) struct kept_code kept = KEPT_CODE_EMPTY;
	struct decode_totals totals = { 0 };
	struct time_range range;
	int parsed = parse_command_line(err, argc, argv, &line);

	if (parsed <= 0)
		return parsed;
	if (check_command_line(err, &line) < 0 || parse_time_range(err, line.time, &range) < 0 ||
	    destination_open(err, &out, line.output, OUTPUT_PRIVATE) < 0)
		return -1;
	line.decode.as_text |= out.is_terminal || line.packets;
	if (line.decode.as_text)
		event_text_header(&out);
	if (line.raw.path && decode_raw(err, &line.raw, line.decode, &range, &out, &totals) < 0)
		return -1;
	ARRAY_EACH(path, &line.files) {
		if (decode_file(err, *path, &line, &range, &out, &kept, &totals) < 0)
			return -1;
	}
	if (output_finish(err, &out) < 0)
		return -1;
	return (report_gaps(&totals) && line.is_strict) || totals.damaged ? EXIT_DAMAGED
									  : EXIT_DONE;
}

int main(int argc, char **argv)
{
	heap_prefer_huge_pages();
	jobs_run_as_batch();
	return tool_main("pt-decode", run, argc, argv);
}
