#include "pt-decode/output/thread_writer.h"

/* What is left of a run. */
struct rest {
	struct batch batch;
	const uint32_t *checksum; /* while it is still the whole run, unchanged */
};

static uint64_t event_time(const struct batch *batch, size_t index)
{
	return batch->header.start_time + batch->events[index].time;
}

static const struct edge_key *first_key(const struct merge *merge, const struct rest *rest)
{
	return edge_registry_key(&merge->definitions->edges, rest->batch.events[0].edge);
}

/* Times are estimates, and another CPU's or another slice's may have run a little ahead. */
static void keep_time_rising(struct batch *batch, uint64_t earliest)
{
	struct event *events = (struct event *)batch->events;

	for (size_t i = 0; i < batch->header.event_count; i++)
		events[i].time = (uint32_t)(max_u64(event_time(batch, i), earliest) - earliest);
	batch->header.start_time = earliest;
}

static int write_batch(struct error *err, struct merge *merge, struct traced_thread *thread,
		       struct batch batch, const uint32_t *checksum)
{
	const struct edge *edges = merge->definitions->catalog.edges.items;

	if (event_time(&batch, 0) < thread->last_time) {
		keep_time_rising(&batch, thread->last_time);
		checksum = NULL;
	}
	for (size_t i = 0, values = 0; values < batch.header.value_count; i++) {
		const struct edge *edge = &edges[batch.events[i].edge];

		values += edge->value_count;
		if (edge->kind == EVENT_GAP)
			merge->gap_counts[edge->detail]++;
	}
	if (batch.counts) {
		struct event_counts *first = (struct event_counts *)batch.counts;

		first->instructions += thread->uncounted.instructions;
		first->cycles += thread->uncounted.cycles;
		thread->uncounted = (struct event_counts){ 0 };
		batch.header.flags |= BATCH_HAS_COUNTS;
	}
	if (definitions_update_thread(err, merge->definitions, merge->threads, thread) < 0)
		return -1;
	batch.header.thread = thread->catalog_id;
	batch.header.cpu = thread->cpu;
	batch.header.snapshot = merge->snapshot;
	batch.values.size = batch.header.value_count * sizeof(uint64_t);
	thread->last_time = event_time(&batch, batch.header.event_count - 1);
	merge->event_count += batch.header.event_count;
	return definitions_write_batch(err, merge->definitions, &batch, checksum);
}

static int write_one(struct error *err, struct merge *merge, struct traced_thread *thread,
		     uint64_t time, const struct edge_key *key, const uint64_t *values)
{
	struct event_counts counts = { 0 };
	struct event event = { 0 };
	uint32_t edge;

	if (definitions_add(err, merge->definitions, key, &edge) < 0)
		return -1;
	event.edge = edge;
	return write_batch(
		err, merge, thread,
		(struct batch){ { .start_time = min_u64(time, INT64_MAX),
				  .event_count = 1,
				  .value_count = key->value_count },
				&event,
				{ (const uint8_t *)values, 0 },
				merge->definitions->settings->options.counts ? &counts : NULL },
		NULL);
}

static int write_start(struct error *err, struct merge *merge, struct traced_thread *thread,
		       uint64_t time, const struct site *site)
{
	struct edge_key start = { .kind = EVENT_RESUME,
				  .flags = EDGE_START,
				  .has_to = site != NULL };

	if (site)
		start.to = *site;
	thread->gap = 0;
	thread->uncounted = (struct event_counts){ 0 };
	return write_one(err, merge, thread, time, &start, NULL);
}

static int write_gap(struct error *err, struct merge *merge, struct traced_thread *thread,
		     uint64_t end, const struct site *site)
{
	struct edge_key gap = {
		.kind = EVENT_GAP, .detail = thread->gap, .value_count = 1, .has_to = site != NULL
	};
	uint64_t length = max_u64(end, thread->last_time) - thread->last_time;

	if (site)
		gap.to = *site;
	thread->gap = 0;
	return write_one(err, merge, thread, thread->last_time, &gap, &length);
}

/* The rings stop and start one by one, so only in the middle are they surely all stopped. */
static uint64_t pause_middle(const struct capture_pause *pause)
{
	return pause->from + (pause->to - pause->from) / 2;
}

/* Notes a gap if the thread ran, between its last event and `time`, while nothing was recorded. */
static void look_for_holes(const struct merge *merge, struct traced_thread *thread, uint64_t since,
			   uint64_t time)
{
	for (; thread->next_pause < merge->pauses.count; thread->next_pause++) {
		const struct capture_pause *pause = &merge->pauses.items[thread->next_pause];

		if (pause_middle(pause) >= time)
			break;
		if (!thread->is_off_cpu && pause->to > since)
			thread->gap = thread->gap ?: GAP_PAUSED;
	}
	for (size_t i = merge->holes.count; i-- && !thread->is_off_cpu && !thread->gap;) {
		const struct hole *hole = &merge->holes.items[i];

		if (hole->cpu == thread->cpu && since < time && hole->from < time &&
		    hole->to > since)
			thread->gap = hole->cause;
	}
}

static bool is_in_range(const struct merge *merge, uint64_t time)
{
	const struct decode_options *options = &merge->definitions->settings->options;

	return time >= options->from_time && time <= options->to_time;
}

static int write_trigger(struct error *err, struct merge *merge, struct traced_thread *thread,
			 const struct side_event *event, bool is_linked)
{
	uint64_t time = settings_share_clock(merge->definitions->settings) ? event->time
									   : thread->last_time;

	if (!is_in_range(merge, time))
		return 0;
	/* Else the frames of an earlier snapshot would seem to last until this trigger. */
	if (!is_linked && write_start(err, merge, thread, time, NULL) < 0)
		return -1;
	if (thread->gap && write_gap(err, merge, thread, time, NULL) < 0)
		return -1;
	return write_one(err, merge, thread, time, &event->trigger->edge, event->trigger->values);
}

static int take_side_event(struct error *err, struct merge *merge, struct traced_thread *thread,
			   bool is_linked)
{
	struct side_event event = *thread_next_side_event(thread);
	struct edge_key key = { .kind = event.kind,
				.flags = event.is_preempted ? EDGE_PREEMPTED : 0 };
	bool is_shown = is_linked && settings_share_clock(merge->definitions->settings) &&
			is_in_range(merge, event.time);
	int result = 0;

	if (is_shown)
		look_for_holes(merge, thread, max_u64(thread->last_time, thread->on_cpu_time),
			       event.time);
	if (event.kind == EVENT_ON_CPU || event.kind == EVENT_OFF_CPU) {
		is_shown &= !thread->gap && thread->is_off_cpu == (event.kind == EVENT_ON_CPU);
		thread->is_off_cpu = event.kind == EVENT_OFF_CPU;
		thread->on_cpu_time = event.time;
		thread->cpu = event.cpu;
	}
	if (event.trigger)
		result = write_trigger(err, merge, thread, &event, is_linked);
	else if (is_shown && thread->gap)
		result = write_gap(err, merge, thread, event.time, NULL);
	if (result == 0 && is_shown && !event.trigger)
		result = write_one(err, merge, thread, event.time, &key, NULL);
	thread_drop_side_event(thread);
	return result;
}

int thread_write_side_events(struct error *err, struct merge *merge, struct traced_thread *thread,
			     const struct job *round_end)
{
	bool is_linked = thread->epoch && (!round_end->epoch || thread->epoch == round_end->epoch);
	uint64_t end =
		settings_share_clock(merge->definitions->settings) || round_end->closes_snapshot
			? round_end->release_time
			: 0;

	/* A snapshot is dated before its rings are copied, so its trigger can be a little later. */
	for (size_t i = thread->next_side_event;
	     round_end->closes_snapshot && i < thread->side_events.count; i++) {
		const struct side_event *event = &thread->side_events.items[i];

		if (event->trigger && event->trigger->snapshot == round_end->snapshot)
			end = max_u64(end, event->time);
	}
	for (const struct side_event *next;
	     (next = thread_next_side_event(thread)) && next->time <= end;) {
		if (take_side_event(err, merge, thread, is_linked) < 0)
			return -1;
	}
	return 0;
}

/* Takes the first `count` events off the rest. */
static struct batch split_off(const struct merge *merge, struct rest *rest, size_t count)
{
	struct batch head = rest->batch;

	head.header.event_count = (uint32_t)count;
	if (count < rest->batch.header.event_count) {
		rest->checksum = NULL;
		head.header.value_count = 0;
		for (size_t i = 0; rest->batch.header.value_count && i < count; i++)
			head.header.value_count +=
				merge->definitions->catalog.edges.items[head.events[i].edge]
					.value_count;
	}
	rest->batch.header.event_count -= (uint32_t)count;
	rest->batch.header.value_count -= head.header.value_count;
	rest->batch.events += count;
	if (head.header.value_count)
		rest->batch.values.data += head.header.value_count * sizeof(uint64_t);
	if (rest->batch.counts)
		rest->batch.counts += count;
	return head;
}

/* Writes the start or the gap that leads to the rest, in place of a bare resume. */
static int link_up(struct error *err, struct merge *merge, struct traced_thread *thread,
		   struct rest *rest, bool is_linked)
{
	const struct edge_key *first = first_key(merge, rest);
	const struct site *site = first->has_from ? &first->from : NULL;
	uint64_t time = event_time(&rest->batch, 0);

	if (first->kind == EVENT_RESUME && !first->has_from) {
		site = &first->to;
		split_off(merge, rest, 1);
	}
	thread->on_cpu_time = max_u64(thread->on_cpu_time, time); /* so a hole is met only once */
	return is_linked ? write_gap(err, merge, thread, time, site)
			 : write_start(err, merge, thread, time, site);
}

/* How many of the rest's events come before the next side event or pause. */
static size_t count_undisturbed(const struct merge *merge, const struct traced_thread *thread,
				const struct batch *batch)
{
	const struct side_event *side = settings_share_clock(merge->definitions->settings)
						? thread_next_side_event(thread)
						: NULL;
	uint64_t until = side ? side->time : UINT64_MAX;
	size_t low = 1, high = batch->header.event_count;

	if (thread->next_pause < merge->pauses.count)
		until = min_u64(until, pause_middle(&merge->pauses.items[thread->next_pause]));
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (event_time(batch, middle) <= until)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int write_some(struct error *err, struct merge *merge, const struct job *job,
		      struct traced_thread *thread, struct rest *rest)
{
	uint64_t time = event_time(&rest->batch, 0);
	bool is_linked = thread->epoch == job->epoch,
	     has_times = settings_share_clock(merge->definitions->settings);

	for (const struct side_event *side;
	     has_times && (side = thread_next_side_event(thread)) && side->time < time;) {
		if (take_side_event(err, merge, thread, is_linked) < 0)
			return -1;
	}
	/* The trace shows that it runs, even if its clock is a little behind the record of that. */
	const struct side_event *late = thread_next_side_event(thread);

	if (has_times && thread->is_off_cpu && late && late->kind == EVENT_ON_CPU &&
	    first_key(merge, rest)->kind == EVENT_RESUME &&
	    !is_kernel_address(first_key(merge, rest)->to.address) &&
	    take_side_event(err, merge, thread, is_linked) < 0)
		return -1;
	if (!job->thread)
		thread->cpu = job->cpu;
	look_for_holes(merge, thread, max_u64(thread->last_time, thread->on_cpu_time), time);
	thread->epoch = job->epoch;
	if (!is_linked || thread->gap)
		return link_up(err, merge, thread, rest, is_linked);
	struct batch head = split_off(merge, rest, count_undisturbed(merge, thread, &rest->batch));

	return write_batch(err, merge, thread, head, rest->checksum);
}

int thread_write_run(struct error *err, struct merge *merge, const struct job *job,
		     const struct event_run *run)
{
	struct rest rest = { .checksum = run->has_new_edges ? NULL : &run->checksum };

	rest.batch.header = (struct batch_header){ .start_time = run->start_time,
						   .event_count = run->event_count,
						   .value_count = run->value_count };
	rest.batch.events = job->events.items + run->first_event;
	if (run->value_count)
		rest.batch.values.data = (const uint8_t *)(job->values.items + run->first_value);
	if (job->counts.count)
		rest.batch.counts = job->counts.items + run->first_event;
	merge->snapshot = job->snapshot;
	while (rest.batch.header.event_count) {
		if (write_some(err, merge, job, run->thread, &rest) < 0)
			return -1;
	}
	if (run == &ARRAY_LAST(&job->runs))
		run->thread->uncounted = job->uncounted;
	return 0;
}
