#include "pt-decode/pt/jobs/scheduler.h"

#include "pt-decode/pt/jobs/contexts.h"

#define STREAM_LIMIT (UINT32_C(1) << 20)
#define TURN_LIMIT 1024

static void stream_destroy(struct aux_stream *stream)
{
	aux_stream_deinit(stream);
	free(stream);
}

void scheduler_deinit(struct scheduler *scheduler)
{
	job_queue_destroy(scheduler->queue);
	for (size_t i = 0; i < COUNT_OF(scheduler->held); i++) {
		buffer_free(&scheduler->held[i].packed);
		buffer_free(&scheduler->held[i].plain);
	}
	ARRAY_EACH(job, &scheduler->waiting)
		job_release(*job);
	ARRAY_EACH(stream, &scheduler->streams)
		stream_destroy(*stream);
	array_free(&scheduler->waiting);
	array_free(&scheduler->streams);
	map_free(&scheduler->stream_by_id);
	merge_deinit(&scheduler->merge);
	ARRAY_EACH(turn, &scheduler->turns)
		pending_sideband_clear(&turn->sideband);
	array_free(&scheduler->turns);
}

static int write_turn(struct error *err, struct scheduler *scheduler, struct turn *turn,
		      struct job *job)
{
	struct event_writer *writer = scheduler->merge.writer;
	const struct round_end *end = &turn->round_end;

	if (job && job->result.failed) {
		*err = job->result.error;
		return -1;
	}
	if (scheduler->settings->options.level == LEVEL_PACKETS) {
		if (job)
			output_write(writer->definitions->out, job->result.text.data,
				     job->result.text.size);
		return output_check(err, writer->definitions->out);
	}
	if (event_writer_take_sideband(err, writer, &turn->sideband) < 0)
		return -1;
	if (job)
		return merge_take_job(err, &scheduler->merge, job);
	if (merge_release(err, &scheduler->merge, end->closes_snapshot ? UINT64_MAX : end->time) <
	    0)
		return -1;
	return event_writer_end_round(err, writer, end);
}

/* Returns 1 if the oldest turn was written, 0 if there is none or its job is not done, or -1. */
static int pass_on_oldest(struct error *err, struct scheduler *scheduler, bool waits)
{
	if (!scheduler->turns.count)
		return 0;
	struct turn turn = scheduler->turns.items[0];
	AUTO(job_releasep)
	struct job *job = turn.is_job ? job_queue_take(scheduler->queue, waits) : NULL;

	if (turn.is_job && !job)
		return 0;
	ARRAY_REMOVE(&scheduler->turns, 0, 1);
	int result = write_turn(err, scheduler, &turn, job);

	pending_sideband_clear(&turn.sideband);
	return result < 0 ? -1 : 1;
}

static bool must_wait(const struct scheduler *scheduler)
{
	return scheduler->turns.count > TURN_LIMIT ||
	       (scheduler->queue && job_queue_is_full(scheduler->queue));
}

static int pass_on_ready(struct error *err, struct scheduler *scheduler)
{
	int result;

	while ((result = pass_on_oldest(err, scheduler, must_wait(scheduler))) > 0)
		continue;
	return result;
}

static int add_turn(struct error *err, struct scheduler *scheduler, struct turn turn)
{
	turn.sideband = *scheduler->pending;
	if (ARRAY_PUSH(err, &scheduler->turns, turn) < 0)
		return -1;
	*scheduler->pending = (struct pending_sideband){ 0 };
	return 0;
}

int scheduler_drain(struct error *err, struct scheduler *scheduler)
{
	int result;

	while ((result = pass_on_oldest(err, scheduler, true)) > 0)
		continue;
	return result;
}

static bool is_outside_range(const struct settings *settings, const struct job *job)
{
	if (!settings_share_clock(settings) || !job->input.first_tsc)
		return false;
	return tsc_to_ns(&settings->info.tsc, job->input.first_tsc) > settings->options.to_time ||
	       (job->input.last_tsc != UINT64_MAX &&
		tsc_to_ns(&settings->info.tsc, job->input.last_tsc) < settings->options.from_time);
}

/* Takes ownership of the job. */
static int submit(struct error *err, struct scheduler *scheduler, struct job *given)
{
	AUTO(job_releasep) struct job *job = given;

	if (is_outside_range(scheduler->settings, job))
		return 0;
	if (contexts_fill(err, job, scheduler->settings, scheduler->threads, scheduler->processes) <
	    0)
		return -1;
	if (!scheduler->queue &&
	    job_queue_create(err, scheduler->settings, scheduler->merge.writer->definitions,
			     scheduler->idle, &scheduler->queue) < 0)
		return -1;
	if (add_turn(err, scheduler, (struct turn){ .is_job = true }) < 0)
		return -1;
	job_queue_give(scheduler->queue, TAKE(job));
	return pass_on_ready(err, scheduler);
}

static int note_cpu_gap(struct error *err, struct scheduler *scheduler,
			const struct aux_stream *stream, uint64_t until)
{
	const struct tsc_conversion *clock = &scheduler->settings->info.tsc;

	return ARRAY_PUSH(err, &scheduler->pending->holes,
			  (struct hole){ stream->cpu, stream->gap,
					 stream->gap_tsc ? tsc_to_ns(clock, stream->gap_tsc) : 0,
					 until });
}

static int take_job(struct error *err, void *context, struct aux_stream *stream, struct job *given)
{
	AUTO(job_releasep) struct job *job = given;
	struct scheduler *scheduler = context;

	job->input.cpu = stream->cpu;
	job->order.thread = stream->thread;
	job->input.snapshot = scheduler->snapshot;
	job->order.sequence = scheduler->job_count++;
	scheduler->cpu_restarted |=
		!stream->thread && !stream->epoch && (stream->gap || !scheduler->cpu_epoch);
	stream->epoch = stream->epoch ?: ++scheduler->epoch_count;
	job->order.epoch = stream->epoch;
	if (stream->thread)
		job->order.gap_before = stream->gap;
	else if (stream->gap &&
		 note_cpu_gap(err, scheduler, stream,
			      tsc_to_ns(&scheduler->settings->info.tsc, job->input.first_tsc)) < 0)
		return -1;
	stream->gap = 0;
	if (stream->thread)
		return submit(err, scheduler, TAKE(job));
	if (ARRAY_PUSH(err, &scheduler->waiting, job) < 0)
		return -1;
	job = NULL;
	return 0;
}

static int find_stream(struct error *err, struct scheduler *scheduler,
		       const struct capture_trace *piece, struct aux_stream **ret)
{
	*ret = (struct aux_stream *)map_get(&scheduler->stream_by_id, piece->stream);
	if (*ret)
		return 0;
	if (scheduler->streams.count == STREAM_LIMIT)
		return error_set(err, "it has more than the limit of %u rings", STREAM_LIMIT);
	AUTO(free_memory) struct aux_stream *stream = calloc(1, sizeof(*stream));

	if (!stream || ARRAY_PUSH(err, &scheduler->streams, stream) < 0)
		return error_memory(err);
	*ret = TAKE(stream);
	(*ret)->cpu = piece->cpu;
	if (piece->cpu == UNKNOWN_ID &&
	    threads_get(err, scheduler->threads, piece->pid, piece->tid, &(*ret)->thread) < 0)
		return -1;
	return map_put(err, &scheduler->stream_by_id, piece->stream, (uintptr_t)*ret);
}

static int add_to_stream(struct error *err, struct scheduler *scheduler,
			 const struct capture_trace *piece)
{
	struct job_outlet outlet = { scheduler->settings, take_job, scheduler };
	struct aux_stream *stream;

	if (find_stream(err, scheduler, piece, &stream) < 0)
		return -1;
	return aux_stream_add(err, stream, piece, &outlet);
}

int scheduler_add_held(struct error *err, struct scheduler *scheduler)
{
	size_t count = scheduler->held_count;

	scheduler->held_count = 0;
	if (count)
		job_queue_expand(scheduler->queue, scheduler->held, count);
	for (size_t i = 0; i < count; i++) {
		if (add_to_stream(err, scheduler, &scheduler->held[i].trace) < 0)
			return -1;
	}
	return 0;
}

int scheduler_add(struct error *err, struct scheduler *scheduler, const struct capture_trace *piece)
{
	const struct decode_options *options = &scheduler->settings->options;
	struct packed_piece *held = &scheduler->held[scheduler->held_count];

	if (!scheduler->queue || !piece->data.compressed ||
	    piece->data.size > 4 * TRACE_PIECE_SIZE || piece->last_time < options->from_time ||
	    piece->first_time > options->to_time)
		return scheduler_add_held(err, scheduler) < 0
			       ? -1
			       : add_to_stream(err, scheduler, piece);
	held->packed.size = held->plain.size = 0;
	buffer_append(&held->packed, piece->data.bytes.data, piece->data.bytes.size);
	held->trace = *piece;
	held->trace.data.bytes = buffer_span(&held->packed);
	if (buffer_check(err, &held->packed) < 0)
		return -1;
	return ++scheduler->held_count < min_u64(options->thread_count, COUNT_OF(scheduler->held))
		       ? 0
		       : scheduler_add_held(err, scheduler);
}

void scheduler_note_damage(struct scheduler *scheduler)
{
	ARRAY_EACH(stream, &scheduler->streams)
		(*stream)->follows_damage = true;
}

static int flush_streams(struct error *err, struct scheduler *scheduler, uint64_t time)
{
	struct job_outlet outlet = { scheduler->settings, take_job, scheduler };
	bool has_times = settings_share_clock(scheduler->settings) && time != UINT64_MAX;
	uint64_t tsc = has_times ? ns_to_tsc(&scheduler->settings->info.tsc, time) : UINT64_MAX;

	ARRAY_EACH(entry, &scheduler->streams) {
		struct aux_stream *stream = *entry;
		bool has_exited = stream->thread && stream->thread->exit_time &&
				  stream->thread->exit_time < time;

		if (aux_stream_flush(err, stream, tsc, time == UINT64_MAX || has_exited, &outlet) <
		    0)
			return -1;
		/* Report the hole now: the round's context switches are about to be written, and
		 * the next PSB may be far off. */
		if (!stream->thread && stream->gap == GAP_LOST &&
		    note_cpu_gap(err, scheduler, stream, time) < 0)
			return -1;
		/* The tail of an exited thread can be freed, unless a later snapshot may repeat its
		 * trace. */
		if (has_exited && has_times && !scheduler->settings->info.ring_size &&
		    stream->decoded_size == stream->tail.size) {
			buffer_free(&stream->tail);
			stream->decoded_size = stream->is_synchronised = false;
		}
	}
	return 0;
}

static int compare_jobs(const void *a, const void *b)
{
	const struct job *left = *(struct job *const *)a, *right = *(struct job *const *)b;

	return compare_u64(left->input.first_tsc, right->input.first_tsc)
		       ?: compare_u64(left->order.sequence, right->order.sequence);
}

static int submit_waiting(struct error *err, struct scheduler *scheduler, uint64_t time)
{
	const struct settings *settings = scheduler->settings;

	/* If one CPU's trace does not continue from the last snapshot, any thread may have a hole,
	 * so all CPUs start a new epoch. */
	if (scheduler->cpu_restarted)
		scheduler->cpu_epoch = ++scheduler->epoch_count;
	scheduler->cpu_restarted = false;
	ARRAY_SORT(&scheduler->waiting, compare_jobs);
	ARRAY_EACH(job, &scheduler->waiting) {
		bool is_last = job == &ARRAY_LAST(&scheduler->waiting);

		(*job)->order.epoch = scheduler->cpu_epoch;
		(*job)->order.release_time =
			is_last ? time
				: min_u64(time,
					  tsc_to_ns(&settings->info.tsc, job[1]->input.first_tsc));
		if (!settings_share_clock(settings))
			(*job)->order.release_time = UINT64_MAX;
		if (submit(err, scheduler, TAKE(*job)) < 0)
			return -1;
	}
	scheduler->waiting.count = 0;
	return 0;
}

int scheduler_end_round(struct error *err, struct scheduler *scheduler, uint64_t time)
{
	struct round_end end = { time, scheduler->snapshot, .closes_snapshot = time == UINT64_MAX };

	if (flush_streams(err, scheduler, time) < 0 || submit_waiting(err, scheduler, time) < 0)
		return -1;
	end.epoch = scheduler->cpu_epoch;
	if (end.closes_snapshot && scheduler->settings->info.ring_size)
		end.time = scheduler->snapshot_time;
	if (add_turn(err, scheduler, (struct turn){ .round_end = end }) < 0)
		return -1;
	return pass_on_ready(err, scheduler);
}
