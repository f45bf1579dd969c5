#include "pt-decode/pt/jobs/aux_stream.h"

#include "common/pt/psb.h"
#include "pt-decode/pt/packets/token_reader.h"

#define SMALLEST_JOB (32 * KIB)
#define LONGEST_SEGMENT (8 * MIB) /* 128 times the longest PSB period of any CPU so far */
#define UNTIMED_SEARCH_LIMIT (256 * MIB)

void aux_stream_deinit(struct aux_stream *stream)
{
	buffer_free(&stream->tail);
	buffer_free(&stream->restart);
	buffer_free(&stream->held_bytes);
}

int trace_last_tsc(struct error *err, const struct settings *settings, struct span trace,
		   uint64_t reference_tsc, uint64_t *ret)
{
	AUTO(tokens_deinit) struct tokens tokens = { 0 };
	struct trace_config config = trace_config_of(settings);
	size_t start = psb_find_last(trace);

	/* A ring may run full inside a PSB+, before its time stamp. */
	if (start && start < trace.size && !psb_tsc(trace, start, reference_tsc))
		start = psb_find_last((struct span){ trace.data, start });
	size_t size = min_u64(trace.size - start, LONGEST_SEGMENT);

	*ret = 0;
	if (!size)
		return 0;
	if (tokens_read(
		    err, &tokens, &config,
		    &(struct psb_segment){ { trace.data + start, size }, size, 0, reference_tsc },
		    0) < 0)
		return -1;
	*ret = timestamps_last_tsc(&tokens.timestamps);
	return 0;
}

static uint64_t tsc_at(const struct aux_stream *stream, const struct buffer *trace, size_t offset)
{
	return psb_tsc(buffer_span(trace), offset, stream->reference_tsc);
}

/* Gives the first `size` bytes of the tail to a job. If that is the whole tail, the bytes also stay
 * in the tail, since their segment is not complete. */
static int make_job(struct error *err, struct aux_stream *stream, size_t size, bool is_last,
		    const struct job_outlet *outlet)
{
	AUTO(job_releasep) struct job *job = NULL;
	bool is_whole = size < stream->tail.size;
	size_t kept_from = is_whole ? size : 0;

	if (job_create(err, &job) < 0)
		return -1;
	job->input.trace = stream->tail;
	stream->tail = (struct buffer){ 0 };
	buffer_append(&stream->tail, job->input.trace.data + kept_from,
		      job->input.trace.size - kept_from);
	job->input.size = size;
	job->input.offset = stream->tail_offset;
	job->input.reference_tsc = stream->reference_tsc;
	job->input.first_tsc = tsc_at(stream, &job->input.trace, 0);
	job->input.last_tsc =
		(is_whole ? tsc_at(stream, &job->input.trace, size) : 0) ?: UINT64_MAX;
	job->input.is_fresh = stream->is_fresh;
	job->input.is_last = is_last;
	job->input.repeated_size = stream->decoded_size;
	job->input.repeated_was_last = stream->decoded_as_last;

	stream->tail_offset += kept_from;
	stream->is_fresh &= !is_whole;
	stream->decoded_size = is_whole ? 0 : size;
	stream->decoded_as_last = is_last;
	if (buffer_check(err, &stream->tail) < 0)
		return -1;
	return outlet->take(err, outlet->context, stream, TAKE(job));
}

/* Drops the PSB segments that a job has decoded whole, so that later jobs do not decode them again.
 * With --counts the last of them stays, to count the instructions after its last event. */
static void drop_decoded_segments(struct aux_stream *stream, const struct settings *settings)
{
	struct span decoded = { stream->tail.data,
				stream->decoded_size -
					min_u64(stream->decoded_size, PSB_LOOKAHEAD) };
	size_t cut = psb_find_last(decoded);

	if (settings->options.counts && cut < decoded.size) {
		decoded.size = cut;
		cut = psb_find_last(decoded);
	}
	if (cut == decoded.size || !cut || psb_find(buffer_span(&stream->tail), cut) != cut)
		return;
	buffer_drop_front(&stream->tail, cut);
	stream->tail_offset += cut;
	stream->decoded_size -= cut;
	stream->is_fresh = false;
}

/* Makes a job of the tail up to the last PSB whose PSB+ is certainly complete. */
static int cut_tail(struct error *err, struct aux_stream *stream, const struct job_outlet *outlet)
{
	drop_decoded_segments(stream, outlet->settings);
	if (stream->tail.size <= PSB_LOOKAHEAD)
		return 0;
	struct span searched = { stream->tail.data, stream->tail.size - PSB_LOOKAHEAD };
	size_t cut = psb_find_last(searched);

	/* The search must agree with the job's own, which sees the bytes after it too. */
	if (cut == searched.size || !cut || cut < stream->decoded_size ||
	    psb_find(buffer_span(&stream->tail), cut) != cut)
		return 0;
	return make_job(err, stream, cut, false, outlet);
}

static void drop_tail(struct aux_stream *stream)
{
	stream->tail_offset += stream->tail.size;
	buffer_free(&stream->tail);
	stream->is_synchronised = false;
	stream->decoded_size = 0;
}

static int flush_tail(struct error *err, struct aux_stream *stream, bool is_last,
		      const struct job_outlet *outlet)
{
	if (!stream->is_synchronised ||
	    (stream->decoded_size == stream->tail.size && (stream->decoded_as_last || !is_last)))
		return 0;
	return cut_tail(err, stream, outlet) < 0
		       ? -1
		       : make_job(err, stream, stream->tail.size, is_last, outlet);
}

static int break_stream(struct error *err, struct aux_stream *stream, enum gap_cause cause,
			const struct job_outlet *outlet)
{
	if (flush_tail(err, stream, true, outlet) < 0)
		return -1;
	if (stream->is_synchronised &&
	    trace_last_tsc(err, outlet->settings, buffer_span(&stream->tail), stream->reference_tsc,
			   &stream->gap_tsc) < 0)
		return -1;
	drop_tail(stream);
	stream->gap = cause;
	return 0;
}

static int settle_tail(struct error *err, struct aux_stream *stream,
		       const struct job_outlet *outlet)
{
	if (!stream->is_synchronised) {
		size_t start = psb_find(buffer_span(&stream->tail), 0);

		stream->is_synchronised = start < stream->tail.size;
		/* The last bytes may be the first of a PSB. */
		if (!stream->is_synchronised)
			start -= min_u64(start, PSB_SIZE - 1);
		buffer_drop_front(&stream->tail, start);
		stream->tail_offset += start;
		stream->is_fresh = true;
		stream->first_tsc = tsc_at(stream, &stream->tail, 0);
	}
	if (stream->tail.size >= SMALLEST_JOB && cut_tail(err, stream, outlet) < 0)
		return -1;
	return stream->tail.size > LONGEST_SEGMENT
		       ? break_stream(err, stream, GAP_BAD_PACKET, outlet)
		       : 0;
}

static size_t common_length(struct span a, struct span b)
{
	size_t length = 0;

	while (length < a.size && length < b.size && a.data[length] == b.data[length])
		length++;
	return length;
}

/* Joins the new snapshot to the old. Its bytes from `start` on repeat those of the tail from
 * `old_start` on; if `old_start` is the tail's size, the two do not overlap. */
static int end_restart(struct error *err, struct aux_stream *stream, size_t start, size_t old_start,
		       const struct job_outlet *outlet)
{
	buffer_drop_front(&stream->restart, start);
	if (old_start < stream->tail.size) {
		buffer_drop_front(&stream->tail, old_start);
		size_t same =
			common_length(buffer_span(&stream->tail), buffer_span(&stream->restart));

		stream->tail_offset += old_start;
		stream->is_fresh &= !old_start;
		/* perf pads a snapshot with zeros, where the next one has trace. */
		stream->decoded_size = same < stream->restart.size ? same : stream->tail.size;
		buffer_free(&stream->tail);
	} else {
		if (break_stream(err, stream, GAP_LOST, outlet) < 0)
			return -1;
		stream->epoch = 0;
	}
	stream->tail = stream->restart;
	stream->restart = (struct buffer){ 0 };
	stream->is_restarting = false;
	return settle_tail(err, stream, outlet);
}

/* Without time stamps, only the bytes can show an overlap. The longest is taken. */
static int join_by_bytes(struct error *err, struct aux_stream *stream, bool is_complete,
			 const struct job_outlet *outlet)
{
	struct span old = buffer_span(&stream->tail), fresh = buffer_span(&stream->restart);

	if (!is_complete && fresh.size < UNTIMED_SEARCH_LIMIT)
		return 0;
	while (old.size && !old.data[old.size - 1])
		old.size--;
	for (size_t at = 0; fresh.size && (at = psb_find(old, at)) + PSB_SIZE < old.size;
	     at += PSB_SIZE) {
		const uint8_t *found = memmem(fresh.data, fresh.size, old.data + at, old.size - at);

		if (found)
			return end_restart(err, stream, (size_t)(found - fresh.data), at, outlet);
	}
	return end_restart(err, stream, 0, stream->tail.size, outlet);
}

static size_t find_in_tail(const struct aux_stream *stream, uint64_t tsc)
{
	size_t at = 0;

	while ((at = psb_find(buffer_span(&stream->tail), at)) < stream->tail.size &&
	       tsc_at(stream, &stream->tail, at) != tsc)
		at += PSB_SIZE;
	return at;
}

/* Skips the bytes that the old snapshot had too, up to a PSB that is in the old snapshot's tail. */
static int join_snapshots(struct error *err, struct aux_stream *stream, bool is_complete,
			  const struct job_outlet *outlet)
{
	if (!stream->is_synchronised)
		return end_restart(err, stream, 0, stream->tail.size, outlet);
	if (flush_tail(err, stream, true, outlet) < 0)
		return -1;
	uint64_t tail_tsc = tsc_at(stream, &stream->tail, 0);
	struct span fresh = buffer_span(&stream->restart);
	size_t last_passed = 0;

	if (!tail_tsc)
		return join_by_bytes(err, stream, is_complete, outlet);
	for (size_t at = 0; (at = psb_find(fresh, at)) < fresh.size; at += PSB_SIZE) {
		uint64_t tsc = tsc_at(stream, &stream->restart, at);

		if (tsc && (tsc >= tail_tsc || tsc < stream->first_tsc))
			return end_restart(err, stream, at, find_in_tail(stream, tsc), outlet);
		last_passed = at;
	}
	buffer_drop_front(&stream->restart, is_complete ? fresh.size : last_passed);
	stream->is_restarting = !is_complete;
	return 0;
}

static int take_piece(struct error *err, struct aux_stream *stream,
		      const struct capture_trace *piece, const struct job_outlet *outlet)
{
	bool is_missing_bytes = stream->follows_damage && piece->offset != stream->next_offset;

	if (stream->is_restarting && (piece->flags || is_missing_bytes) &&
	    join_snapshots(err, stream, true, outlet) < 0)
		return -1;
	stream->reference_tsc = piece->reference_tsc ?: stream->reference_tsc;
	stream->next_offset = piece->offset + piece->data.size;
	stream->follows_damage = false;
	if (piece->flags & TRACE_RESTARTS)
		stream->is_restarting = true;
	else if (((piece->flags & TRACE_AFTER_LOSS) || is_missing_bytes) &&
		 break_stream(err, stream, is_missing_bytes ? GAP_DAMAGE : GAP_LOST, outlet) < 0)
		return -1;
	if (blob_append(err, piece->data,
			stream->is_restarting ? &stream->restart : &stream->tail) < 0)
		return -1;
	return stream->is_restarting ? join_snapshots(err, stream, false, outlet)
				     : settle_tail(err, stream, outlet);
}

int aux_stream_add(struct error *err, struct aux_stream *stream, const struct capture_trace *piece,
		   const struct job_outlet *outlet)
{
	const struct decode_options *options = &outlet->settings->options;
	bool has_times = settings_share_clock(outlet->settings);

	if (stream->is_past_range)
		return 0;
	stream->is_past_range = has_times && piece->first_time > options->to_time;
	/* Pieces before the range are not even decompressed. */
	if (has_times && piece->last_time < options->from_time &&
	    piece->data.size >= TRACE_PIECE_SIZE / 2) {
		drop_tail(stream);
		stream->restart.size = stream->held_bytes.size = 0;
		stream->is_restarting = false;
		buffer_append(&stream->held_bytes, piece->data.bytes.data, piece->data.bytes.size);
		stream->held = *piece;
		stream->held.data.bytes = buffer_span(&stream->held_bytes);
		return buffer_check(err, &stream->held_bytes);
	}
	if (stream->held_bytes.size && take_piece(err, stream, &stream->held, outlet) < 0)
		return -1;
	buffer_free(&stream->held_bytes);
	return take_piece(err, stream, piece, outlet);
}

int aux_stream_flush(struct error *err, struct aux_stream *stream, uint64_t tsc, bool is_last,
		     const struct job_outlet *outlet)
{
	if (is_last && stream->is_restarting && join_snapshots(err, stream, true, outlet) < 0)
		return -1;
	if (stream->decoded_size == stream->tail.size && !is_last)
		return 0;
	if (stream->is_synchronised && cut_tail(err, stream, outlet) < 0)
		return -1;
	return tsc_at(stream, &stream->tail, 0) < tsc ? flush_tail(err, stream, is_last, outlet)
						      : 0;
}
