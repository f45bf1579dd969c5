#include "pt-decode/output/thread_events.h"

const char *thread_events_name_of(const struct event_writer *writer, uint32_t tid, uint64_t time)
{
	const struct traced_thread *thread = threads_find(writer->threads, tid);

	return thread && thread->number < writer->outputs.count
		       ? thread_name_at(writer->outputs.items[thread->number], time)
		       : "";
}

/* A process has the name of its main thread. */
int thread_events_define(struct error *err, struct event_writer *writer,
			 struct thread_output *output, uint64_t time)
{
	const struct traced_thread *thread = output->thread;
	const char *name = thread_name_at(output, time);
	const char *process_name = thread_events_name_of(writer, thread->pid, time);

	return definitions_update_thread(err, writer->definitions, thread->pid, thread->tid, name,
					 *process_name ? process_name : name, &output->catalog_id);
}

/* Raises the batch's times to at least `earliest`. Times are estimates, so those of another CPU or
 * another slice may have run a little ahead. */
static void keep_time_rising(struct batch *batch, uint64_t earliest)
{
	struct event *events = (struct event *)batch->events;

	for (size_t i = 0; i < batch->header.event_count; i++)
		events[i].time = (uint32_t)(max_u64(event_time(batch, i), earliest) - earliest);
	batch->header.start_time = earliest;
}

int thread_events_write_batch(struct error *err, struct event_writer *writer,
			      struct thread_output *output, struct batch batch,
			      const uint32_t *checksum)
{
	const struct edge *edges = writer->definitions->catalog.edges.items;

	if (event_time(&batch, 0) < output->last_time) {
		keep_time_rising(&batch, output->last_time);
		checksum = NULL;
	}
	for (size_t i = 0, values = 0;
	     i < batch.header.event_count && values < batch.header.value_count; i++) {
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
	if (thread_events_define(err, writer, output, event_time(&batch, 0)) < 0)
		return -1;
	batch.header.thread = output->catalog_id;
	batch.header.cpu = output->cpu;
	batch.header.snapshot = writer->snapshot;
	batch.values.size = batch.header.value_count * sizeof(uint64_t);
	if (output->snapshot != writer->snapshot)
		output->earlier_snapshots_end = output->last_time;
	output->snapshot = writer->snapshot;
	output->last_time = event_time(&batch, batch.header.event_count - 1);
	recent_edges_add(&output->recent, &batch);
	writer->event_count += batch.header.event_count;
	return definitions_write_batch(err, writer->definitions, &batch, checksum);
}

int thread_events_write_one(struct error *err, struct event_writer *writer,
			    struct thread_output *output, uint64_t time, const struct edge_key *key,
			    const uint64_t *values)
{
	struct event_counts counts = { 0 };
	struct event event = { 0 };
	uint32_t edge;

	if (definitions_add(err, writer->definitions, key, &edge) < 0)
		return -1;
	event.edge = edge;
	return thread_events_write_batch(
		err, writer, output,
		(struct batch){ { .start_time = min_u64(time, INT64_MAX),
				  .event_count = 1,
				  .value_count = key->value_count },
				&event,
				{ (const uint8_t *)values, 0 },
				writer->definitions->settings->options.counts ? &counts : NULL },
		NULL);
}

int thread_events_write_start(struct error *err, struct event_writer *writer,
			      struct thread_output *output, uint64_t time,
			      const struct code_address *at)
{
	struct edge_key start = { .kind = EVENT_RESUME, .flags = EDGE_START, .has_to = at != NULL };

	if (at)
		start.to = *at;
	output->gap = 0;
	output->gap_is_counted = false;
	output->uncounted = (struct event_counts){ 0 };
	return thread_events_write_one(err, writer, output, time, &start, NULL);
}

int thread_events_write_gap(struct error *err, struct event_writer *writer,
			    struct thread_output *output, uint64_t end,
			    const struct code_address *at)
{
	struct edge_key gap = {
		.kind = EVENT_GAP, .detail = output->gap, .value_count = 1, .has_to = at != NULL
	};
	uint64_t length = max_u64(end, output->last_time) - output->last_time;

	if (at)
		gap.to = *at;
	if (thread_events_write_one(err, writer, output, output->last_time, &gap, &length) < 0)
		return -1;
	writer->gap_counts[output->gap] -= output->gap_is_counted;
	output->gap = 0;
	output->gap_is_counted = false;
	return 0;
}

int thread_events_write_gap_so_far(struct error *err, struct event_writer *writer,
				   struct thread_output *output, uint64_t time)
{
	enum gap_cause gap = output->gap;

	if (!gap)
		return 0;
	if (thread_events_write_gap(err, writer, output, time, NULL) < 0)
		return -1;
	output->gap = gap;
	output->gap_is_counted = true;
	output->last_time = max_u64(output->last_time, time);
	return 0;
}

void thread_events_find_holes(const struct event_writer *writer, struct thread_output *output,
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
