#include "pt-decode/output/event_writer.h"

#include "common/util/sort.h"
#include "pt-decode/output/side_events.h"
#include "pt-decode/output/thread_events.h"

enum {
	HOLES_KEPT = 4096
};

void event_writer_deinit(struct event_writer *writer)
{
	ARRAY_EACH(output, &writer->outputs)
		thread_output_destroy(*output);
	array_free(&writer->outputs);
	array_free(&writer->with_side_events);
	array_free(&writer->holes);
	pauses_free(&writer->pauses);
	syscall_numbers_deinit(&writer->syscall_numbers);
}

int event_writer_thread(struct error *err, struct event_writer *writer,
			const struct traced_thread *thread, struct thread_output **ret)
{
	if (ARRAY_EXTEND(err, &writer->outputs, (size_t)thread->number + 1) < 0)
		return -1;
	*ret = writer->outputs.items[thread->number];
	if (*ret)
		return 0;
	*ret = writer->outputs.items[thread->number] = malloc(sizeof(**ret));
	if (!*ret)
		return error_memory(err);
	**ret = (struct thread_output){ .thread = thread, .cpu = UNKNOWN_ID };
	return 0;
}

static int take_update(struct error *err, struct event_writer *writer, struct thread_update *update)
{
	struct thread_output *output;

	if (event_writer_thread(err, writer, update->thread, &output) < 0)
		return -1;
	if (update->name) {
		const struct settings *settings = writer->definitions->settings;
		uint64_t time = settings_share_clock(settings) ? update->event.time : 0;

		return thread_add_name(err, output, (struct thread_name){ time, update->name });
	}
	if (!output->is_listed && ARRAY_PUSH(err, &writer->with_side_events, output) < 0)
		return -1;
	output->is_listed = true;
	if (thread_queue_side_event(err, output, update->event) < 0)
		return -1;
	update->event.payload = NULL;
	return 0;
}

int event_writer_take_sideband(struct error *err, struct event_writer *writer,
			       struct pending_sideband *pending)
{
	ARRAY_EACH(update, &pending->updates) {
		if (take_update(err, writer, update) < 0)
			return -1;
	}
	ARRAY_EACH(update, &pending->updates)
		thread_sort_side_events(writer->outputs.items[update->thread->number]);
	ARRAY_EACH(hole, &pending->holes) {
		/* Only the holes of the last few rounds can still matter. */
		if (writer->holes.count == 2 * HOLES_KEPT)
			ARRAY_REMOVE(&writer->holes, 0, HOLES_KEPT);
		if (ARRAY_PUSH(err, &writer->holes, *hole) < 0)
			return -1;
	}
	ARRAY_EACH(pause, &pending->pauses) {
		if (pauses_add(err, &writer->pauses, pause) < 0)
			return -1;
	}
	pending_sideband_clear(pending);
	return 0;
}

static const struct edge_key *first_key(const struct event_writer *writer,
					const struct trace_run *run)
{
	return edge_registry_key(&writer->definitions->edges, run->batch.events[0].edge);
}

int event_writer_end_round(struct error *err, struct event_writer *writer,
			   const struct round_end *end)
{
	size_t kept = 0;

	writer->snapshot = end->snapshot;
	ARRAY_EACH(output, &writer->with_side_events) {
		if (side_events_write_round(err, writer, *output, end) < 0)
			return -1;
	}
	ARRAY_EACH(output, &writer->with_side_events) {
		(*output)->is_listed = thread_next_side_event(*output);
		if ((*output)->is_listed)
			writer->with_side_events.items[kept++] = *output;
		else
			array_free(&(*output)->side_events);
	}
	writer->with_side_events.count = kept;
	return definitions_write_gathered(err, writer->definitions);
}

/* Takes the first `count` events off the run. */
static struct batch split_off(const struct event_writer *writer, struct trace_run *run,
			      size_t count)
{
	struct batch head = run->batch;

	head.header.event_count = (uint32_t)count;
	if (count < run->batch.header.event_count) {
		run->checksum = NULL;
		head.header.value_count = 0;
		for (size_t i = 0; run->batch.header.value_count && i < count; i++)
			head.header.value_count +=
				writer->definitions->catalog.edges.items[head.events[i].edge]
					.value_count;
	}
	run->batch.header.event_count -= (uint32_t)count;
	run->batch.header.value_count -= head.header.value_count;
	run->batch.events += count;
	if (head.header.value_count)
		run->batch.values.data += head.header.value_count * sizeof(uint64_t);
	if (run->batch.counts)
		run->batch.counts += count;
	return head;
}

/* Writes the start or the gap that comes before the run. If the run opens with a resume that has no
 * source, this event replaces it. */
static int link_up(struct error *err, struct event_writer *writer, struct thread_output *output,
		   struct trace_run *run, bool is_linked)
{
	const struct edge_key *first = first_key(writer, run);
	const struct code_address *at = first->has_from ? &first->from : NULL;
	uint64_t time = event_time(&run->batch, 0);

	if (first->kind == EVENT_RESUME && !first->has_from) {
		at = first->has_to ? &first->to : NULL;
		split_off(writer, run, 1);
	}
	/* So that a hole is reported only once. */
	output->on_cpu_time = max_u64(output->on_cpu_time, time);
	return is_linked ? thread_events_write_gap(err, writer, output, time, at)
			 : thread_events_write_start(err, writer, output, time, at);
}

/* How many of the run's events come before the next side event, pause or new name. */
static size_t count_undisturbed(const struct event_writer *writer,
				const struct thread_output *output, const struct batch *batch)
{
	const struct side_event *side = settings_share_clock(writer->definitions->settings)
						? thread_next_side_event(output)
						: NULL;
	uint64_t until = side ? side->time : UINT64_MAX;

	until = pauses_next_middle(&writer->pauses,
				   (struct running_time){ output->cpu, output->thread->tid,
							  .since = event_time(batch, 0),
							  .until = until });
	until = min_u64(until, thread_name_lasts_until(
				       output, max_u64(event_time(batch, 0), output->last_time)));
	return BISECT(i, 1, batch->header.event_count, event_time(batch, i) <= until);
}

static int write_side_events_before(struct error *err, struct event_writer *writer,
				    struct thread_output *output, uint64_t time, bool is_linked)
{
	for (const struct side_event *side;
	     (side = thread_next_side_event(output)) && side->time < time;) {
		if (side_events_write_next(err, writer, output, is_linked) < 0)
			return -1;
	}
	return 0;
}

int event_writer_extend_gap(struct error *err, struct event_writer *writer,
			    struct thread_output *output, uint64_t time, uint32_t snapshot)
{
	writer->snapshot = snapshot;
	return write_side_events_before(err, writer, output, time, true) < 0
		       ? -1
		       : thread_events_write_gap_so_far(err, writer, output, time);
}

static int write_some(struct error *err, struct event_writer *writer, struct thread_output *output,
		      struct trace_run *run)
{
	uint64_t time = event_time(&run->batch, 0);
	bool is_linked = output->epoch == run->epoch,
	     has_times = settings_share_clock(writer->definitions->settings);

	if (has_times && write_side_events_before(err, writer, output, time, is_linked) < 0)
		return -1;
	/* The trace shows that the thread is running. So its on-CPU event goes first, even if that
	 * event's time is a little later than the trace's. */
	const struct side_event *late = thread_next_side_event(output);

	if (has_times && output->is_off_cpu && late && late->kind == EVENT_ON_CPU &&
	    first_key(writer, run)->kind == EVENT_RESUME &&
	    !is_kernel_address(first_key(writer, run)->to.address) &&
	    side_events_write_next(err, writer, output, is_linked) < 0)
		return -1;
	if (run->cpu != UNKNOWN_ID)
		output->cpu = run->cpu;
	thread_events_find_holes(writer, output, time, false);
	output->epoch = run->epoch;
	output->is_cut_off = false;
	if (!is_linked || output->gap)
		return link_up(err, writer, output, run, is_linked);
	struct batch head = split_off(writer, run, count_undisturbed(writer, output, &run->batch));

	if (run->has_syscalls &&
	    syscall_numbers_fill(err, &writer->syscall_numbers, writer->definitions,
				 &output->recent, &head) < 0)
		return -1;
	return thread_events_write_batch(err, writer, output, head, run->checksum);
}

int event_writer_write_run(struct error *err, struct event_writer *writer, struct trace_run run)
{
	struct thread_output *output;

	if (run.thread->tid == OTHER_PROCESSES)
		return 0;
	if (event_writer_thread(err, writer, run.thread, &output) < 0)
		return -1;
	writer->snapshot = run.snapshot;
	while (run.batch.header.event_count) {
		if (write_some(err, writer, output, &run) < 0)
			return -1;
	}
	return 0;
}

int event_writer_finish(struct error *err, struct event_writer *writer)
{
	uint64_t end = writer->definitions->settings->options.to_time;

	ARRAY_EACH(output, &writer->outputs) {
		if (*output && (*output)->catalog_id &&
		    thread_events_define(err, writer, *output, end) < 0)
			return -1;
	}
	return 0;
}
