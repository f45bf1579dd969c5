#include "pt-decode/input/capture_input.h"

#include <sys/stat.h>

#include "common/pt/psb.h"
#include "pt-decode/pt/jobs/aux_stream.h"

/* The last pieces of a stream, still compressed: two, because the very last may hold no PSB. */
struct stream_end {
	struct capture_trace pieces[2];
	struct buffer bytes[2];
};

struct bounds {
	struct settings settings;
	struct map stream_numbers;
	ARRAY(struct stream_end) ends;
	uint64_t first, last;
};

static void bounds_deinit(struct bounds *bounds)
{
	ARRAY_EACH(end, &bounds->ends) {
		buffer_free(&end->bytes[0]);
		buffer_free(&end->bytes[1]);
	}
	array_free(&bounds->ends);
	map_free(&bounds->stream_numbers);
	settings_deinit(&bounds->settings);
}

static void note_start(struct bounds *bounds, const struct capture_trace *piece)
{
	AUTO(buffer_free) struct buffer plain = { 0 };
	struct error ignored;

	blob_append(&ignored, piece->data, &plain);
	uint64_t tsc = psb_tsc(buffer_span(&plain), psb_find(buffer_span(&plain), 0),
			       piece->reference_tsc);

	if (tsc)
		bounds->first = min_u64(bounds->first, tsc_to_ns(&bounds->settings.info.tsc, tsc));
}

static int note_piece(struct error *err, struct bounds *bounds, const struct capture_trace *piece)
{
	uint64_t number = map_get(&bounds->stream_numbers, piece->stream) ?: bounds->ends.count + 1;

	if (number > bounds->ends.count) {
		note_start(bounds, piece);
		if (ARRAY_PUSH(err, &bounds->ends, (struct stream_end){ 0 }) < 0 ||
		    map_put(err, &bounds->stream_numbers, piece->stream, number) < 0)
			return -1;
	}
	struct stream_end *end = &bounds->ends.items[number - 1];
	struct buffer reused = end->bytes[0];

	reused.size = 0;
	buffer_append(&reused, piece->data.bytes.data, piece->data.bytes.size);
	*end = (struct stream_end){ { end->pieces[1], *piece }, { end->bytes[1], reused } };
	end->pieces[1].data.bytes = buffer_span(&reused);
	return buffer_check(err, &reused);
}

static void note_samples(struct bounds *bounds, const struct capture_samples *samples)
{
	struct cursor records = cursor_over(samples->records);
	struct sample sample;

	while (sample_next(&records, &samples->layout, &sample)) {
		bounds->first = min_u64(bounds->first, sample.time);
		bounds->last = max_u64(bounds->last, sample.time);
	}
}

static int note_ends(struct error *err, struct bounds *bounds)
{
	ARRAY_EACH(end, &bounds->ends) {
		AUTO(buffer_free) struct buffer plain = { 0 };
		struct error ignored;
		uint64_t tsc;

		blob_append(&ignored, end->pieces[0].data, &plain);
		blob_append(&ignored, end->pieces[1].data, &plain);
		if (trace_last_tsc(err, &bounds->settings, buffer_span(&plain),
				   end->pieces[1].reference_tsc, &tsc) < 0)
			return -1;
		if (tsc)
			bounds->last =
				max_u64(bounds->last, tsc_to_ns(&bounds->settings.info.tsc, tsc));
	}
	return 0;
}

/* A time that is relative to the trace's start or end needs an extra pass over the input. */
static int resolve_range(struct error *err, struct capture_reader *reader,
			 const struct time_range *range, struct decode_options *options)
{
	AUTO(bounds_deinit) struct bounds bounds = { .first = UINT64_MAX };
	bool is_relative = range->from.origin != TIME_ABSOLUTE || range->to.origin != TIME_ABSOLUTE;
	struct capture_item item;
	uint64_t snapshot = 0;
	int result = 0;

	if (is_relative && capture_prepare_rewind(err, reader) < 0)
		return -1;
	while (is_relative && result == 0 && (result = capture_next(err, reader, &item)) > 0) {
		result = 0;
		if (item.type == CAPTURE_INFO) {
			settings_deinit(&bounds.settings);
			result = settings_init(err, &bounds.settings, options, &item.info, "");
		} else if (item.type == CAPTURE_SNAPSHOT) {
			snapshot = item.snapshot.number;
		} else if (options->snapshot != UINT64_MAX && options->snapshot != snapshot) {
			continue;
		} else if (item.type == CAPTURE_SAMPLES) {
			note_samples(&bounds, &item.samples);
		} else if (item.type == CAPTURE_HOOKS) {
			bounds.first = min_u64(bounds.first, item.trace.first_time);
			bounds.last = max_u64(bounds.last, item.trace.last_time);
		} else if (item.type == CAPTURE_TRACE) {
			result = note_piece(err, &bounds, &item.trace);
		}
	}
	if (result < 0 || note_ends(err, &bounds) < 0 ||
	    (is_relative && capture_rewind(err, reader) < 0))
		return -1;
	if (is_relative && !bounds.last)
		return error_set(
			err, "%s has no time stamps, so --time cannot count from its start or end",
			capture_name(reader));
	options->from_time = time_bound_resolve(range->from, bounds.first, bounds.last);
	options->to_time = time_bound_resolve(range->to, bounds.first, bounds.last);
	return 0;
}

/* A JIT may write a name long after its code ran. So at the first JIT code, if the input is a file,
 * this reads ahead for the attachments of the recording with this number. Returns 1 if it took them
 * all, 0 if it cannot read ahead, or -1. */
static int take_attachments_early(struct error *err, const char *path, unsigned number,
				  size_t already_taken, struct decoder *decoder)
{
	AUTO(capture_closep) struct capture_reader *reader = NULL;
	struct capture_item item;
	struct stat status;
	int result = 0;

	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return 0;
	if (capture_open(err, path, &reader) < 0)
		return -1;
	capture_keep_quiet(reader);
	for (unsigned seen = 0;
	     seen <= number && (result = capture_next(err, reader, &item)) > 0;) {
		seen += item.type == CAPTURE_INFO;
		if (seen != number || item.type != CAPTURE_ATTACHMENT)
			continue;
		if (already_taken)
			already_taken--;
		else if (decoder_take(err, decoder, &item) < 0)
			return -1;
	}
	return result < 0 ? -1 : 1;
}

/* Where the reading of one recording stands. */
struct reading {
	unsigned number;
	size_t attachment_count;
	bool has_seen_jit, has_all_attachments;
};

static int pass_item(struct error *err, struct reading *reading, const char *path,
		     const struct capture_item *item, struct decoder *decoder)
{
	if (item->type == CAPTURE_MEMORY && item->memory.pid != UNKNOWN_ID &&
	    !reading->has_seen_jit) {
		int result = take_attachments_early(err, path, reading->number,
						    reading->attachment_count, decoder);

		if (result < 0)
			return -1;
		reading->has_seen_jit = true;
		reading->has_all_attachments = result;
	}
	reading->attachment_count += item->type == CAPTURE_ATTACHMENT;
	return item->type == CAPTURE_ATTACHMENT && reading->has_all_attachments
		       ? 0
		       : decoder_take(err, decoder, item);
}

int decode_capture(struct error *err, struct capture_reader *reader, const char *name,
		   struct decode_options options, const struct time_range *range,
		   struct output *out, struct kept_code *kept, struct decode_totals *totals)
{
	AUTO(decoder_destroyp) struct decoder *decoder = NULL;
	struct reading reading = { 0 };
	struct capture_item item;
	int result;

	if (resolve_range(err, reader, range, &options) < 0)
		return -1;
	while ((result = capture_next(err, reader, &item)) > 0) {
		if (item.type == CAPTURE_INFO) {
			if (decoder &&
			    decoder_finish(err, decoder, capture_damaged(reader), totals) < 0)
				return -1;
			decoder_destroy(TAKE(decoder));
			reading = (struct reading){ .number = reading.number + 1 };
			if (decoder_create(err, &options, &item.info, name, out, &decoder) < 0)
				return -1;
			decoder_keep_code(decoder, kept);
			decoder_code(decoder)->reads_local_files = capture_is_perf_data(reader);
		} else if (pass_item(err, &reading, name, &item, decoder) < 0 ||
			   (capture_may_block(reader) && decoder_catch_up(err, decoder) < 0)) {
			return -1;
		}
	}
	if (result < 0)
		return -1;
	if (decoder)
		return decoder_finish(err, decoder, capture_damaged(reader), totals);
	return error_damaged(err, "%s ends before its first chunk; nothing can be read",
			     capture_name(reader));
}
