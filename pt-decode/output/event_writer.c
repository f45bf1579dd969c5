#include "pt-decode/output/event_writer.h"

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
	**ret = (struct thread_output){ .thread = thread, .name = "", .cpu = UNKNOWN_ID };
	return 0;
}

static int take_update(struct error *err, struct event_writer *writer, struct thread_update *update)
{
	struct thread_output *output;

	if (event_writer_thread(err, writer, update->thread, &output) < 0)
		return -1;
	if (update->name) {
		output->name = update->name;
		return 0;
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

/* A process has the name of its main thread. */
static const char *process_name(const struct event_writer *writer,
				const struct thread_output *output)
{
	const struct traced_thread *main_thread =
		threads_find(writer->threads, output->thread->pid);
	const struct thread_output *leader =
		main_thread && main_thread->number < writer->outputs.count
			? writer->outputs.items[main_thread->number]
			: NULL;

	return leader && *leader->name ? leader->name : output->name;
}

static int define_thread(struct error *err, struct event_writer *writer,
			 struct thread_output *output)
{
	return definitions_update_thread(err, writer->definitions, output->thread->pid,
					 output->thread->tid, output->name,
					 process_name(writer, output), &output->catalog_id);
}

static uint64_t event_time(const struct batch *batch, size_t index)
{
	return batch->header.start_time + batch->events[index].time;
}

static const struct edge_key *first_key(const struct event_writer *writer,
					const struct trace_run *run)
{
	return edge_registry_key(&writer->definitions->edges, run->batch.events[0].edge);
}

/* Times are estimates, and another CPU's or another slice's may have run a little ahead. */
static void keep_time_rising(struct batch *batch, uint64_t earliest)
{
	struct event *events = (struct event *)batch->events;

	for (size_t i = 0; i < batch->header.event_count; i++)
		events[i].time = (uint32_t)(max_u64(event_time(batch, i), earliest) - earliest);
	batch->header.start_time = earliest;
}

static int write_batch(struct error *err, struct event_writer *writer, struct thread_output *output,
		       struct batch batch, const uint32_t *checksum)
{
	const struct edge *edges = writer->definitions->catalog.edges.items;

	if (event_time(&batch, 0) < output->last_time) {
		keep_time_rising(&batch, output->last_time);
		checksum = NULL;
	}
	for (size_t i = 0, values = 0; values < batch.header.value_count; i++) {
		const struct edge *edge = &edges[batch.events[i].edge];

		values += edge->value_count;
		if (edge->kind == EVENT_GAP)
			writer->gap_counts[edge->detail]++;
	}
	if (batch.counts) {
		struct event_counts *first = (struct event_counts *)batch.counts;

		first->instructions += output->uncounted.instructions;
		first->cycles += output->uncounted.cycles;
		output->uncounted = (struct event_counts){ 0 };
		batch.header.flags |= BATCH_HAS_COUNTS;
	}
	if (define_thread(err, writer, output) < 0)
		return -1;
	batch.header.thread = output->catalog_id;
	batch.header.cpu = output->cpu;
	batch.header.snapshot = writer->snapshot;
	batch.values.size = batch.header.value_count * sizeof(uint64_t);
	if (output->snapshot != writer->snapshot)
		output->earlier_snapshots_end = output->last_time;
	output->snapshot = writer->snapshot;
	output->last_time = event_time(&batch, batch.header.event_count - 1);
	writer->event_count += batch.header.event_count;
	return definitions_write_batch(err, writer->definitions, &batch, checksum);
}

static int write_one(struct error *err, struct event_writer *writer, struct thread_output *output,
		     uint64_t time, const struct edge_key *key, const uint64_t *values)
{
	struct event_counts counts = { 0 };
	struct event event = { 0 };
	uint32_t edge;

	if (definitions_add(err, writer->definitions, key, &edge) < 0)
		return -1;
	event.edge = edge;
	return write_batch(
		err, writer, output,
		(struct batch){ { .start_time = min_u64(time, INT64_MAX),
				  .event_count = 1,
				  .value_count = key->value_count },
				&event,
				{ (const uint8_t *)values, 0 },
				writer->definitions->settings->options.counts ? &counts : NULL },
		NULL);
}

static int write_start(struct error *err, struct event_writer *writer, struct thread_output *output,
		       uint64_t time, const struct code_address *at)
{
	struct edge_key start = { .kind = EVENT_RESUME, .flags = EDGE_START, .has_to = at != NULL };

	if (at)
		start.to = *at;
	output->gap = 0;
	output->gap_is_counted = false;
	output->uncounted = (struct event_counts){ 0 };
	return write_one(err, writer, output, time, &start, NULL);
}

static int write_gap(struct error *err, struct event_writer *writer, struct thread_output *output,
		     uint64_t end, const struct code_address *at)
{
	struct edge_key gap = {
		.kind = EVENT_GAP, .detail = output->gap, .value_count = 1, .has_to = at != NULL
	};
	uint64_t length = max_u64(end, output->last_time) - output->last_time;

	if (at)
		gap.to = *at;
	if (write_one(err, writer, output, output->last_time, &gap, &length) < 0)
		return -1;
	writer->gap_counts[output->gap] -= output->gap_is_counted;
	output->gap = 0;
	output->gap_is_counted = false;
	return 0;
}

/* Notes a gap if the thread ran, between its last event and `time`, while nothing was recorded. */
static void look_for_holes(const struct event_writer *writer, struct thread_output *output,
			   uint64_t time, bool is_switch)
{
	uint64_t since = max_u64(output->last_time, output->on_cpu_time);
	struct running_time running = { output->cpu, output->thread->tid, since, time,
					is_switch || since == output->switch_time };

	if (!output->is_off_cpu && !output->gap && pauses_hide(&writer->pauses, running))
		output->gap = GAP_PAUSED;
	for (size_t i = writer->holes.count; i-- && !output->is_off_cpu && !output->gap;) {
		const struct hole *hole = &writer->holes.items[i];

		if (hole->cpu == output->cpu && since < time && hole->from < time &&
		    hole->to > since)
			output->gap = hole->cause;
	}
}

static bool is_in_range(const struct event_writer *writer, uint64_t time)
{
	const struct decode_options *options = &writer->definitions->settings->options;

	return time >= options->from_time && time <= options->to_time;
}

static int write_trigger(struct error *err, struct event_writer *writer,
			 struct thread_output *output, const struct side_event *event,
			 bool is_linked)
{
	uint64_t time = settings_share_clock(writer->definitions->settings) ? event->time
									    : output->last_time;

	if (!is_in_range(writer, time))
		return 0;
	/* Else the frames of an earlier snapshot would seem to last until this trigger. */
	if (!is_linked && write_start(err, writer, output, time, NULL) < 0)
		return -1;
	if (output->gap && write_gap(err, writer, output, time, NULL) < 0)
		return -1;
	return write_one(err, writer, output, time, &event->payload->edge, event->payload->values);
}

/* For a side event that is written whether or not the thread has trace at its time. */
static int write_beside_trace(struct error *err, struct event_writer *writer,
			      struct thread_output *output, uint64_t time,
			      const struct edge_key *key, const uint64_t *values, bool is_linked)
{
	enum gap_cause gap = output->gap;

	if (!is_in_range(writer, time))
		return 0;
	/* Else the frames of an earlier snapshot would seem to last until this event. */
	if (!is_linked && output->epoch && !output->is_cut_off) {
		output->is_cut_off = true;
		if (write_start(err, writer, output, time, NULL) < 0)
			return -1;
	} else if (gap && output->epoch) {
		/* Times may not fall, so an open gap is written in pieces, and counted once. */
		if (write_gap(err, writer, output, time, NULL) < 0)
			return -1;
		output->gap = gap;
		output->gap_is_counted = true;
	}
	return write_one(err, writer, output, time, key, values);
}

/* Rings of samples reach back into the time that an earlier snapshot has told of. */
static bool is_told_already(const struct event_writer *writer, const struct thread_output *output,
			    const struct side_event *event)
{
	uint64_t told = output->snapshot == writer->snapshot ? output->earlier_snapshots_end
							     : output->last_time;

	if (event->kind == EVENT_TIMED_CALL)
		return event->time + event->payload->values[0] <= told;
	return (event->kind == EVENT_SAMPLE || is_wakeup_kind(event->kind)) && event->time <= told;
}

/* Whether its context switches are written even where it has no trace. */
static bool is_sampled(const struct event_writer *writer, const struct thread_output *output)
{
	const struct capture_info *info = &writer->definitions->settings->info;

	return output->is_sampled || info->is_cpu_wide ||
	       (capture_has_only_samples(info) && output->thread->tid != IDLE_TID);
}

/* A wake-up is written where the context switches around it are. */
static int write_wakeup(struct error *err, struct event_writer *writer,
			struct thread_output *output, const struct side_event *event,
			bool is_linked, bool joins_trace)
{
	struct edge_key key = event->payload->edge;

	if ((!joins_trace || output->gap) && !is_sampled(writer, output))
		return 0;
	if (string_table_add(err, &writer->definitions->catalog.strings, event->payload->text,
			     &key.text) < 0)
		return -1;
	return write_beside_trace(err, writer, output, event->time, &key, event->payload->values,
				  is_linked);
}

static int write_side_event(struct error *err, struct event_writer *writer,
			    struct thread_output *output, const struct side_event *event,
			    bool is_linked)
{
	struct edge_key key = { .kind = event->kind,
				.flags = event->is_preempted ? EDGE_PREEMPTED : 0 };
	bool joins_trace = is_linked && settings_share_clock(writer->definitions->settings) &&
			   is_in_range(writer, event->time);
	bool is_switch = event->kind == EVENT_ON_CPU || event->kind == EVENT_OFF_CPU;

	if (is_told_already(writer, output, event))
		return 0;
	if (joins_trace)
		look_for_holes(writer, output, event->time, is_switch);
	if (is_switch) {
		/* A thread is taken to run from the start, unless the CPUs are to be shown. */
		bool is_repeated =
			output->is_off_cpu == (event->kind == EVENT_OFF_CPU) &&
			(output->switch_time || !writer->definitions->settings->info.is_cpu_wide);

		/* A snapshot of samples opens with the waits that were under way. */
		if (capture_has_only_samples(&writer->definitions->settings->info) &&
		    event->kind == EVENT_OFF_CPU && event->time > output->switch_time)
			is_repeated = false;
		output->is_off_cpu = event->kind == EVENT_OFF_CPU;
		output->on_cpu_time = output->switch_time = event->time;
		output->cpu = event->cpu;
		if (is_repeated)
			return 0;
	}
	if (event->kind == EVENT_SAMPLE && event->cpu != UNKNOWN_ID)
		output->cpu = event->cpu;
	if (event->kind == EVENT_TRIGGER &&
	    string_table_add(err, &writer->definitions->catalog.strings, event->payload->text,
			     &event->payload->edge.text) < 0)
		return -1;
	if (event->kind == EVENT_TRIGGER && (is_linked || !is_sampled(writer, output)))
		return write_trigger(err, writer, output, event, is_linked);
	if (is_wakeup_kind(event->kind))
		return write_wakeup(err, writer, output, event, is_linked, joins_trace);
	if (event->payload)
		return write_beside_trace(err, writer, output, event->time, &event->payload->edge,
					  event->payload->values, is_linked);
	if (!joins_trace || (is_switch && output->gap)) {
		key.flags |= EDGE_NO_TRACE;
		return is_sampled(writer, output)
			       ? write_beside_trace(err, writer, output, event->time, &key, NULL,
						    is_linked)
			       : 0;
	}
	if (output->gap && write_gap(err, writer, output, event->time, NULL) < 0)
		return -1;
	return write_one(err, writer, output, event->time, &key, NULL);
}

static int take_side_event(struct error *err, struct event_writer *writer,
			   struct thread_output *output, bool is_linked)
{
	int result =
		write_side_event(err, writer, output, thread_next_side_event(output), is_linked);

	thread_drop_side_event(output);
	return result;
}

static int write_side_events(struct error *err, struct event_writer *writer,
			     struct thread_output *output, const struct round_end *round_end)
{
	bool is_linked = output->epoch && (!round_end->epoch || output->epoch == round_end->epoch);
	/* Without a shared clock, triggers wait to follow all of their snapshot's trace. */
	bool has_times = settings_share_clock(writer->definitions->settings) ||
			 (output->is_sampled && !output->epoch);
	uint64_t end = has_times || round_end->closes_snapshot ? round_end->time : 0;

	/* A snapshot is dated before its rings are copied, so its trigger can be a little later. */
	for (size_t i = output->next_side_event;
	     round_end->closes_snapshot && i < output->side_events.count; i++) {
		const struct side_event *event = &output->side_events.items[i];

		if (event->payload && event->payload->snapshot == round_end->snapshot)
			end = max_u64(end, event->time);
	}
	for (const struct side_event *next;
	     (next = thread_next_side_event(output)) && next->time <= end;) {
		if (take_side_event(err, writer, output, is_linked) < 0)
			return -1;
	}
	return 0;
}

int event_writer_end_round(struct error *err, struct event_writer *writer,
			   const struct round_end *end)
{
	size_t kept = 0;

	writer->snapshot = end->snapshot;
	ARRAY_EACH(output, &writer->with_side_events) {
		if (write_side_events(err, writer, *output, end) < 0)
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

/* Writes the start or the gap that leads to the run, in place of a bare resume. */
static int link_up(struct error *err, struct event_writer *writer, struct thread_output *output,
		   struct trace_run *run, bool is_linked)
{
	const struct edge_key *first = first_key(writer, run);
	const struct code_address *at = first->has_from ? &first->from : NULL;
	uint64_t time = event_time(&run->batch, 0);

	if (first->kind == EVENT_RESUME && !first->has_from) {
		at = &first->to;
		split_off(writer, run, 1);
	}
	output->on_cpu_time = max_u64(output->on_cpu_time, time); /* so a hole is met only once */
	return is_linked ? write_gap(err, writer, output, time, at)
			 : write_start(err, writer, output, time, at);
}

/* How many of the run's events come before the next side event or pause. */
static size_t count_undisturbed(const struct event_writer *writer,
				const struct thread_output *output, const struct batch *batch)
{
	const struct side_event *side = settings_share_clock(writer->definitions->settings)
						? thread_next_side_event(output)
						: NULL;
	uint64_t until = side ? side->time : UINT64_MAX;
	size_t low = 1, high = batch->header.event_count;

	until = pauses_next_middle(&writer->pauses,
				   (struct running_time){ output->cpu, output->thread->tid,
							  .since = event_time(batch, 0),
							  .until = until });
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (event_time(batch, middle) <= until)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int write_some(struct error *err, struct event_writer *writer, struct thread_output *output,
		      struct trace_run *run)
{
	uint64_t time = event_time(&run->batch, 0);
	bool is_linked = output->epoch == run->epoch,
	     has_times = settings_share_clock(writer->definitions->settings);

	for (const struct side_event *side;
	     has_times && (side = thread_next_side_event(output)) && side->time < time;) {
		if (take_side_event(err, writer, output, is_linked) < 0)
			return -1;
	}
	/* The trace shows that it runs, even if its clock is a little behind the record of that. */
	const struct side_event *late = thread_next_side_event(output);

	if (has_times && output->is_off_cpu && late && late->kind == EVENT_ON_CPU &&
	    first_key(writer, run)->kind == EVENT_RESUME &&
	    !is_kernel_address(first_key(writer, run)->to.address) &&
	    take_side_event(err, writer, output, is_linked) < 0)
		return -1;
	if (run->cpu != UNKNOWN_ID)
		output->cpu = run->cpu;
	look_for_holes(writer, output, time, false);
	output->epoch = run->epoch;
	output->is_cut_off = false;
	if (!is_linked || output->gap)
		return link_up(err, writer, output, run, is_linked);
	struct batch head = split_off(writer, run, count_undisturbed(writer, output, &run->batch));

	return write_batch(err, writer, output, head, run->checksum);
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
	ARRAY_EACH(output, &writer->outputs) {
		if (*output && (*output)->catalog_id && define_thread(err, writer, *output) < 0)
			return -1;
	}
	return 0;
}
