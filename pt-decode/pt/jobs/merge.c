#include "pt-decode/pt/jobs/merge.h"

#include "pt-decode/output/thread_writer.h"

enum {
	HOLES_KEPT = 4096
};

void merge_deinit(struct merge *merge)
{
	ARRAY_EACH(waiting, &merge->waiting)
		job_release(waiting->job);
	array_free(&merge->waiting);
	array_free(&merge->holes);
	array_free(&merge->pauses);
}

static int add_hole(struct error *err, struct merge *merge, struct hole hole)
{
	/* Only those of the last few rounds can still matter. */
	if (merge->holes.count == 2 * HOLES_KEPT)
		ARRAY_REMOVE(&merge->holes, 0, HOLES_KEPT);
	return ARRAY_PUSH(err, &merge->holes, hole);
}

static int take_outages(struct error *err, struct merge *merge, const struct outages *outages)
{
	ARRAY_EACH(hole, &outages->holes) {
		if (add_hole(err, merge, *hole) < 0)
			return -1;
	}
	ARRAY_EACH(pause, &outages->pauses) {
		if (ARRAY_PUSH(err, &merge->pauses, *pause) < 0)
			return -1;
	}
	return 0;
}

static bool comes_before(const struct waiting_run *a, const struct waiting_run *b)
{
	return (compare_u64(a->run->start_time, b->run->start_time) ?:
		compare_u64(a->job->sequence, b->job->sequence) ?:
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

static int release_runs(struct error *err, struct merge *merge, uint64_t time)
{
	while (merge->waiting.count && merge->waiting.items[0].run->start_time < time) {
		struct waiting_run next = pop_run(merge);
		AUTO(job_releasep) struct job *job = next.job;

		if (thread_write_run(err, merge, job, next.run) < 0)
			return -1;
	}
	return 0;
}

/* Even in a run that has some, few events have a stand-in. */
static size_t find_stand_in(const struct event *events, size_t from, size_t count)
{
	for (; from + 8 <= count; from += 8) {
		uint32_t any = 0;

#pragma GCC unroll 8
		for (size_t i = 0; i < 8; i++)
			any |= events[from + i].edge;
		if (any & EDGE_IS_NEW)
			break;
	}
	while (from < count && !(events[from].edge & EDGE_IS_NEW))
		from++;
	return from;
}

static int define_new_edges(struct error *err, struct merge *merge, struct job *job)
{
	ARRAY_EACH(run, &job->runs) {
		struct event *events = job->events.items + run->first_event;
		size_t count = run->has_new_edges ? run->event_count : 0;

		for (size_t i = 0; (i = find_stand_in(events, i, count)) < count; i++) {
			uint32_t id = edge_registry_id(&merge->definitions->edges, events[i].edge);

			if (!id &&
			    definitions_settle(err, merge->definitions, events[i].edge, &id) < 0)
				return -1;
			events[i].edge = id;
		}
	}
	return 0;
}

static int end_round(struct error *err, struct merge *merge, const struct job *mark)
{
	struct threads *threads = merge->threads;
	size_t kept = 0;

	if (release_runs(err, merge, mark->closes_snapshot ? UINT64_MAX : mark->release_time) < 0)
		return -1;
	merge->snapshot = mark->snapshot;
	ARRAY_EACH(thread, &threads->with_side_events) {
		if (thread_write_side_events(err, merge, *thread, mark) < 0)
			return -1;
	}
	ARRAY_EACH(thread, &threads->with_side_events) {
		(*thread)->is_listed = thread_next_side_event(*thread);
		if ((*thread)->is_listed)
			threads->with_side_events.items[kept++] = *thread;
		else
			array_free(&(*thread)->side_events);
	}
	threads->with_side_events.count = kept;
	return 0;
}

int merge_take_job(struct error *err, struct merge *merge, struct job *job)
{
	struct output *out = merge->definitions->out;

	if (merge->definitions->settings->options.level == LEVEL_PACKETS) {
		output_write(out, job->text.data, job->text.size);
		return output_check(err, out);
	}
	if (threads_apply_news(err, merge->threads, &job->news) < 0 ||
	    take_outages(err, merge, &job->outages) < 0)
		return -1;
	if (!job->size)
		return end_round(err, merge, job);
	if (define_new_edges(err, merge, job) < 0)
		return -1;
	if (job->gap_before)
		job->thread->gap = job->gap_before;
	ARRAY_EACH(run, &job->runs) {
		if ((job->thread ? thread_write_run(err, merge, job, run)
				 : push_run(err, merge, (struct waiting_run){ job, run })) < 0)
			return -1;
	}
	if (job->thread && !job->runs.count) {
		job->thread->uncounted.instructions += job->uncounted.instructions;
		job->thread->uncounted.cycles += job->uncounted.cycles;
	}
	return job->thread ? 0 : release_runs(err, merge, job->release_time);
}
