#include "pt-decode/pt/jobs/merge.h"

void merge_deinit(struct merge *merge)
{
	ARRAY_EACH(waiting, &merge->waiting)
		job_release(waiting->job);
	array_free(&merge->waiting);
}

static bool comes_before(const struct waiting_run *a, const struct waiting_run *b)
{
	return (compare_u64(a->run->start_time, b->run->start_time) ?:
		compare_u64(a->job->order.sequence, b->job->order.sequence) ?:
							   compare_u64(a->run->first_event, b->run->first_event)) < 0;
}

static int push_run(struct error *err, struct merge *merge, struct waiting_run added)
{
	size_t at = merge->waiting.count;

	if (ARRAY_PUSH(err, &merge->waiting, added) < 0)
		return -1;
	for (; at && comes_before(&added, &merge->waiting.items[(at - 1) / 2]); at = (at - 1) / 2)
		merge->waiting.items[at] = merge->waiting.items[(at - 1) / 2];
	merge->waiting.items[at] = added;
	added.job->references++;
	return 0;
}

static struct waiting_run pop_run(struct merge *merge)
{
	struct waiting_run *heap = merge->waiting.items, first = heap[0],
			   moved = heap[--merge->waiting.count];
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < merge->waiting.count; at = child) {
		child += child + 1 < merge->waiting.count &&
			 comes_before(&heap[child + 1], &heap[child]);
		if (!comes_before(&heap[child], &moved))
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
	return first;
}

static int write_run(struct error *err, struct event_writer *writer, const struct job *job,
		     const struct event_run *run)
{
	const struct job_result *result = &job->result;
	struct trace_run written = { .thread = run->thread,
				     .checksum = event_run_is_final(run) ? &run->checksum : NULL,
				     .snapshot = job->input.snapshot,
				     .epoch = job->order.epoch,
				     .cpu = job->input.cpu,
				     .has_syscalls = run->has_syscalls };
	struct thread_output *output;

	written.batch.header = (struct batch_header){ .start_time = run->start_time,
						      .event_count = run->event_count,
						      .value_count = run->value_count };
	written.batch.events = result->events.items + run->first_event;
	if (run->value_count)
		written.batch.values.data =
			(const uint8_t *)(result->values.items + run->first_value);
	if (result->counts.count)
		written.batch.counts = result->counts.items + run->first_event;
	if (event_writer_write_run(err, writer, written) < 0 ||
	    event_writer_thread(err, writer, run->thread, &output) < 0)
		return -1;
	if (run == &ARRAY_LAST(&result->runs))
		output->uncounted = result->uncounted;
	return 0;
}

int merge_release(struct error *err, struct merge *merge, uint64_t time)
{
	while (merge->waiting.count && merge->waiting.items[0].run->start_time < time) {
		struct waiting_run next = pop_run(merge);
		AUTO(job_releasep) struct job *job = next.job;

		if (write_run(err, merge->writer, job, next.run) < 0)
			return -1;
	}
	return 0;
}

/* Even in a run that has some, few events have a provisional id. */
static size_t find_provisional_id(const struct event *events, size_t from, size_t count)
{
	for (; from + 8 <= count; from += 8) {
		uint32_t any = 0;

#pragma GCC unroll 8
		for (size_t i = 0; i < 8; i++)
			any |= events[from + i].edge;
		if (any & EDGE_IS_PROVISIONAL)
			break;
	}
	while (from < count && !(events[from].edge & EDGE_IS_PROVISIONAL))
		from++;
	return from;
}

static int define_new_edges(struct error *err, struct merge *merge, struct job *job)
{
	ARRAY_EACH(run, &job->result.runs) {
		struct event *events = job->result.events.items + run->first_event;
		size_t count = run->has_provisional_ids ? run->event_count : 0;

		for (size_t i = 0; (i = find_provisional_id(events, i, count)) < count; i++) {
			uint32_t id = edge_registry_id(&merge->writer->definitions->edges,
						       events[i].edge);

			if (!id && definitions_settle(err, merge->writer->definitions,
						      events[i].edge, &id) < 0)
				return -1;
			events[i].edge = id;
		}
	}
	return 0;
}

/* A thread's own ring is in order already. */
static int write_thread_job(struct error *err, struct event_writer *writer, const struct job *job)
{
	struct thread_output *output;

	if (event_writer_thread(err, writer, job->order.thread, &output) < 0)
		return -1;
	if (job->order.gap_before)
		output->gap = job->order.gap_before;
	ARRAY_EACH(run, &job->result.runs) {
		if (write_run(err, writer, job, run) < 0)
			return -1;
	}
	if (!job->result.runs.count) {
		output->uncounted.instructions += job->result.uncounted.instructions;
		output->uncounted.cycles += job->result.uncounted.cycles;
	}
	return 0;
}

int merge_take_job(struct error *err, struct merge *merge, struct job *job)
{
	if (define_new_edges(err, merge, job) < 0)
		return -1;
	if (job->order.thread)
		return write_thread_job(err, merge->writer, job);
	ARRAY_EACH(run, &job->result.runs) {
		if (push_run(err, merge, (struct waiting_run){ job, run }) < 0)
			return -1;
	}
	return merge_release(err, merge, job->order.release_time);
}
