#include "pt-decode/input/raw_input.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "common/framing/input_kind.h"
#include "common/io/files.h"
#include "common/pt/psb.h"
#include "common/ptrec/recording_chunks.h"
#include "pt-decode/pt/jobs/aux_stream.h"

#define RAW_IMAGE_LIMIT (1024 * MIB)

/* Any number but UNKNOWN_ID, which is the kernel's. No event shows it. */
enum {
	RAW_PROCESS = 0
};

void raw_options_deinit(struct raw_options *raw)
{
	array_free(&raw->elf_files);
	array_free(&raw->images);
	array_free(&raw->filters);
}

bool raw_options_given(const struct raw_options *raw)
{
	return raw->cpu || raw->tsc_ctc || raw->time_conversion || raw->elf_files.count ||
	       raw->images.count || raw->filters.count || raw->mtc_period || raw->nominal_ratio;
}

/* Returns how many numbers there are between the separators; 0 if the text has another form. */
static size_t split_numbers(const char *text, char separator, uint64_t *numbers, size_t most)
{
	for (size_t count = 0; count < most && isdigit((unsigned char)*text);) {
		char *end;

		errno = 0;
		numbers[count++] = strtoull(text, &end, text[1] == 'x' || text[1] == 'X' ? 16 : 10);
		if (!*end && !errno)
			return count;
		if (*end != separator || errno)
			break;
		text = end + 1;
	}
	return 0;
}

/* Cuts ":NUMBER" or ":NUMBER-NUMBER" off the end of a path. */
static bool cut_numbers(char *path, uint64_t *numbers, size_t count)
{
	char *colon = strrchr(path, ':');
	uint64_t found[2];

	if (!colon || split_numbers(colon + 1, '-', found, count) != count)
		return false;
	memcpy(numbers, found, count * sizeof(*numbers));
	*colon = '\0';
	return true;
}

static int describe_clock(struct error *err, const struct raw_options *raw,
			  struct capture_info *info)
{
	uint64_t ratio[2] = { 0 }, conversion[3] = { 0 };

	if (raw->tsc_ctc &&
	    (split_numbers(raw->tsc_ctc, ':', ratio, 2) != 2 || (ratio[0] | ratio[1]) > UINT32_MAX))
		return error_usage(err, "--tsc-ctc takes N:D, as in 308:2, not '%s'", raw->tsc_ctc);
	if (raw->time_conversion && (split_numbers(raw->time_conversion, ':', conversion, 3) != 3 ||
				     conversion[0] > UINT32_MAX || conversion[1] > 63))
		return error_usage(err, "--time-conversion takes perf's MULT:SHIFT:ZERO, not '%s'",
				   raw->time_conversion);
	if (raw->mtc_period > 15 || raw->nominal_ratio > 255)
		return error_usage(err,
				   "--mtc-period is at most 15, and --nominal-ratio at most 255");
	info->pt_config = raw->mtc_period << PT_MTC_PERIOD_SHIFT;
	info->tsc_ctc_numerator = ratio[0];
	info->tsc_ctc_denominator = ratio[1];
	info->nominal_ratio = raw->nominal_ratio;
	info->tsc = (struct tsc_conversion){ conversion[2], conversion[0], conversion[1] };
	/* The TSC runs at the nominal ratio times 100 MHz. */
	if (!raw->time_conversion && raw->nominal_ratio)
		info->tsc =
			(struct tsc_conversion){ 0, (UINT64_C(10) << 28) / raw->nominal_ratio, 28 };
	return 0;
}

static int describe(struct error *err, const struct raw_options *raw, struct buffer *filters,
		    struct capture_info *info)
{
	uint64_t cpu[3] = { 0 }, range[2];

	capture_info_default(info);
	if (raw->cpu && split_numbers(raw->cpu, '/', cpu, 3) < 2)
		return error_usage(err,
				   "--cpu takes FAMILY/MODEL[/STEPPING], as in 6/85/4, not '%s'",
				   raw->cpu);
	ARRAY_EACH(filter, &raw->filters) {
		if (split_numbers(*filter, '-', range, 2) != 2 || range[1] <= range[0])
			return error_usage(
				err,
				"--address-filter takes START-END, as in 0x1000-0x2000, not '%s'",
				*filter);
		buffer_printf(filters, "filter %" PRIu64 "/%" PRIu64 ",", range[0],
			      range[1] - range[0]);
	}
	info->engine = "raw";
	info->filter = buffer_text(filters);
	info->cpu_family = cpu[0];
	info->cpu_model = cpu[1];
	info->cpu_stepping = cpu[2];
	return describe_clock(err, raw, info);
}

static int process_for(struct error *err, struct code_history *code, uint64_t address,
		       struct process **ret)
{
	return processes_get(err, &code->processes,
			     is_kernel_address(address) ? UNKNOWN_ID : RAW_PROCESS, ret);
}

/* BASE is where the lowest segment was loaded, as for ptxed. */
static int add_elf(struct error *err, struct code_history *code, const char *argument)
{
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	struct change change = { .kind = CHANGE_MAP };
	uint64_t base = 0, lowest = UINT64_MAX;
	struct process *process;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", argument);
	bool has_base = cut_numbers(path, &base, 1);

	if (elf_file_open(err, path, &file) < 0)
		return -1;
	/* Later stages look for the file too, and may run in another folder. */
	AUTO(free_memory) char *full_path = realpath(path, NULL);

	if (image_store_resolve(err, &code->images,
				&(struct sideband_record){ .mmap = { .path = full_path ?: path,
								     .build_id = file->build_id } },
				&change.mapping.image) < 0)
		return -1;
	change.mapping.image->symfs = NULL;
	ARRAY_EACH(segment, &file->segments) {
		if (segment->p_type == PT_LOAD)
			lowest = min_u64(lowest, segment->p_vaddr);
	}
	ARRAY_EACH(segment, &file->segments) {
		change.mapping.start = segment->p_vaddr + (has_base ? base - lowest : 0);
		change.mapping.end = change.mapping.start + segment->p_filesz;
		change.mapping.offset = segment->p_offset;
		if (segment->p_type == PT_LOAD && change.mapping.end > change.mapping.start &&
		    (process_for(err, code, change.mapping.start, &process) < 0 ||
		     process_change(err, &code->processes, process, change) < 0))
			return -1;
	}
	return 0;
}

static int add_image(struct error *err, struct code_history *code, const char *argument)
{
	AUTO(buffer_free) struct buffer contents = { 0 };
	uint64_t address, range[2] = { 0, UINT64_MAX };
	struct code_image *image;
	struct process *process;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", argument);
	if (!cut_numbers(path, &address, 1))
		return error_usage(
			err,
			"--image takes FILE[:OFFSET-END]:ADDRESS, as in code.bin:0x400000, not '%s'",
			argument);
	cut_numbers(path, range, 2);
	if (file_read_all(err, path, RAW_IMAGE_LIMIT, &contents) < 0)
		return -1;
	range[1] = min_u64(range[1], contents.size);
	if (range[0] >= range[1])
		return error_set(err, "--image %s selects nothing: the file has %zu bytes",
				 argument, contents.size);
	struct span bytes = { contents.data + range[0], range[1] - range[0] };

	if (image_store_add_code(err, &code->images, IMAGE_RAW, path, blob_plain(bytes), &image) <
		    0 ||
	    process_for(err, code, address, &process) < 0)
		return -1;
	return process_map_code(err, &code->processes, process, image, address, 0);
}

static int add_code(struct error *err, const struct raw_options *raw, struct code_history *code)
{
	ARRAY_EACH(argument, &raw->elf_files) {
		if (add_elf(err, code, *argument) < 0)
			return -1;
	}
	ARRAY_EACH(argument, &raw->images) {
		if (add_image(err, code, *argument) < 0)
			return -1;
	}
	return 0;
}

static int find_bounds(struct error *err, struct input *in, const struct settings *settings,
		       uint64_t *first, uint64_t *last)
{
	struct span bytes = { 0 };

	if (input_make_seekable(err, in) < 0)
		return -1;
	do {
		uint64_t tsc;

		input_skip(in, min_u64(bytes.size, MIB));
		if (input_peek(err, in, 2 * MIB, &bytes) < 0 ||
		    trace_last_tsc(err, settings, bytes, 0, &tsc) < 0)
			return -1;
		*first = *first ?: psb_tsc(bytes, psb_find(bytes, 0), 0);
		*last = tsc ?: *last;
	} while (bytes.size > MIB);
	if (!*last)
		return error_set(
			err, "%s has no time stamps, so --time cannot count from its start or end",
			input_name(in));
	return input_rewind(err, in);
}

static int resolve_range(struct error *err, struct input *in, const struct capture_info *info,
			 const struct time_range *range, struct decode_options *options)
{
	AUTO(settings_deinit) struct settings settings = { 0 };
	uint64_t first = 0, last = 0;

	if ((range->from.origin != TIME_ABSOLUTE || range->to.origin != TIME_ABSOLUTE) &&
	    (settings_init(err, &settings, options, info, "") < 0 ||
	     find_bounds(err, in, &settings, &first, &last) < 0))
		return -1;
	options->from_time = time_bound_resolve(range->from, tsc_to_ns(&info->tsc, first),
						tsc_to_ns(&info->tsc, last));
	options->to_time = time_bound_resolve(range->to, tsc_to_ns(&info->tsc, first),
					      tsc_to_ns(&info->tsc, last));
	return 0;
}

static int feed(struct error *err, struct input *in, struct decoder *decoder)
{
	struct capture_item item = { .type = CAPTURE_TRACE };
	struct span bytes;

	item.trace = (struct capture_trace){
		.cpu = UNKNOWN_ID, .pid = UNKNOWN_ID, .tid = UNKNOWN_ID, .last_time = UINT64_MAX
	};
	for (;; input_skip(in, bytes.size)) {
		if (input_peek(err, in, TRACE_PIECE_SIZE, &bytes) < 0)
			return -1;
		if (!bytes.size)
			return 0;
		bytes.size = min_u64(bytes.size, TRACE_PIECE_SIZE);
		item.trace.offset = input_offset(in);
		item.trace.data = blob_plain(bytes);
		if (decoder_take(err, decoder, &item) < 0)
			return -1;
	}
}

int decode_raw(struct error *err, const struct raw_options *raw, struct decode_options options,
	       const struct time_range *range, struct output *out, struct decode_totals *totals)
{
	AUTO(buffer_free) struct buffer filters = { 0 };
	AUTO(decoder_destroyp) struct decoder *decoder = NULL;
	AUTO(input_closep) struct input *in = NULL;
	struct capture_info info;
	enum input_kind kind;

	if (describe(err, raw, &filters, &info) < 0 || input_open(err, raw->path, &in) < 0 ||
	    input_identify(err, in, &kind) < 0)
		return -1;
	if (kind == INPUT_RECORDING || kind == INPUT_PERF_DATA)
		return error_set(err, "%s is not raw trace but a %s; leave --raw out",
				 input_name(in),
				 kind == INPUT_RECORDING ? "recording" : "perf.data");
	if (kind != INPUT_OTHER)
		return input_refuse(err, in, "raw trace");
	if (resolve_range(err, in, &info, range, &options) < 0 ||
	    decoder_create(err, &options, &info, strcmp(raw->path, "-") == 0 ? "" : raw->path, out,
			   &decoder) < 0 ||
	    add_code(err, raw, decoder_code(decoder)) < 0 || feed(err, in, decoder) < 0)
		return -1;
	if (!decoder_has_trace(decoder))
		return error_set(
			err,
			"%s has no PSB packet to start from; it is not Intel PT, or too short a piece of it",
			input_name(in));
	return decoder_finish(err, decoder, input_compression_damaged(in), totals);
}
