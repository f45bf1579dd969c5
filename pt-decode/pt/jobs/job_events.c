#include "pt-decode/pt/jobs/job_events.h"

#include "common/util/checksum.h"

#define RUN_EVENT_LIMIT 16384
#define JOB_EVENT_LIMIT (UINT32_C(1) << 26)

void job_events_deinit(struct job_events *writer)
{
	edge_ids_clear(&writer->ids);
	token_clock_deinit(&writer->token_clock);
}

static uint64_t time_at(struct job_events *writer, uint32_t position)
{
	return min_u64(token_clock_time(&writer->token_clock, position), INT64_MAX);
}

static void seal_run(struct job *job)
{
	if (!job->result.runs.count)
		return;
	struct event_run *run = &ARRAY_LAST(&job->result.runs);

	if (event_run_is_final(run))
		run->checksum = checksum_bytes(
			0, (struct span){
				   (const uint8_t *)(job->result.events.items + run->first_event),
				   run->event_count * sizeof(struct event) });
}

static int run_for(struct job_events *writer, struct traced_thread *thread, uint64_t time,
		   struct event_run **ret)
{
	struct job *job = writer->job;

	if (job->result.runs.count && !writer->ends_run) {
		*ret = &ARRAY_LAST(&job->result.runs);
		if ((*ret)->event_count < RUN_EVENT_LIMIT &&
		    time - (*ret)->start_time <= UINT32_MAX)
			return 0;
	}
	seal_run(job);
	writer->ends_run = false;
	if (ARRAY_PUSH(writer->err, &job->result.runs,
		       (struct event_run){ thread, time,
					   .first_event = (uint32_t)job->result.events.count,
					   .first_value = (uint32_t)job->result.values.count }) < 0)
		return -1;
	*ret = &ARRAY_LAST(&job->result.runs);
	return 0;
}

static inline struct event_counts take_counts(struct job_events *writer, uint64_t instructions,
					      uint32_t cycles)
{
	struct event_counts counts = {
		writer->uncounted.instructions + instructions - writer->counted_instructions,
		writer->uncounted.cycles + (uint32_t)(cycles - writer->counted_cycles)
	};

	writer->counted_instructions = instructions;
	writer->counted_cycles = cycles;
	writer->uncounted = (struct event_counts){ 0 };
	return counts;
}

static struct event_counts count_event(struct job_events *writer, const struct flow *flow,
				       size_t index)
{
	return take_counts(writer, flow->cursor.instruction_counts.items[index],
			   token_clock_cycles(&writer->token_clock,
					      flow->cursor.events.items[index].position));
}

/* count_event for many events at once. Their positions must not fall. */
static int add_counts(struct job_events *writer, const struct flow *flow, size_t first,
		      size_t count)
{
	const struct raw_event *raw = flow->cursor.events.items + first;
	const uint64_t *instructions = flow->cursor.instruction_counts.items + first;
	struct job_result *result = &writer->job->result;

	if (ARRAY_RESERVE(writer->err, &result->counts, result->events.capacity) < 0)
		return -1;
	struct event_counts *counts = result->counts.items + result->counts.count;

	counts[0] = count_event(writer, flow, first);
	const struct timestamps timestamps = *writer->token_clock.timestamps;
	size_t timestamp = writer->token_clock.last_found;
	uint32_t before = writer->counted_cycles;

	for (size_t i = 1; i < count; i++) {
		while (timestamps.token_index[timestamp + 1] <= raw[i].position / 2)
			timestamp++;
		uint32_t cycles = timestamps_cycles_at(&timestamps, timestamp, raw[i].position);

		counts[i] = (struct event_counts){ instructions[i] - instructions[i - 1],
						   (uint32_t)(cycles - before) };
		before = cycles;
	}
	take_counts(writer, instructions[count - 1], before);
	result->counts.count += count;
	return 0;
}

/* Skips at most `most` events that an earlier job has written. Returns how many. */
static size_t skip_events(struct job_events *writer, const struct flow *flow, size_t first,
			  size_t most)
{
	size_t count = min_u64(writer->events_to_skip, most);

	for (size_t i = first; i < first + count; i++) {
		const struct raw_event *raw = &flow->cursor.events.items[i];

		if (!raw->from)
			writer->next_value += known_code_edge(flow->code, raw).value_count;
	}
	if (count && flow->cursor.has_counts)
		count_event(writer, flow, first + count - 1);
	writer->events_to_skip -= count;
	return count;
}

/* The general case, for one event of any kind. */
static int add_event(struct job_events *writer, const struct flow *flow,
		     struct traced_thread *thread, size_t index)
{
	const struct decode_options *options = &writer->settings->options;
	const struct raw_event *raw = &flow->cursor.events.items[index];
	const struct edge_key *key = raw->from ? NULL : intern_key(&flow->code->edge_keys, raw->to);
	uint64_t time = writer->last_time =
		max_u64(writer->last_time, time_at(writer, raw->position));
	bool has_value = key && key->value_count;
	uint64_t value = has_value ? flow->values.items[writer->next_value++] : 0;
	struct event_counts counts = { 0 };
	struct job *job = writer->job;
	struct event_run *run;
	uint32_t id;

	if (options->counts)
		counts = count_event(writer, flow, index);
	if (time < options->from_time || time > options->to_time)
		return 0;
	if (has_value && key->kind == EVENT_GAP)
		value = max_u64(time_at(writer, (uint32_t)value), time) - time;
	if (edge_ids_find(writer->err, &writer->ids, raw, &id) < 0 ||
	    run_for(writer, thread, time, &run) < 0 ||
	    (has_value && ARRAY_PUSH(writer->err, &job->result.values, value) < 0) ||
	    (options->counts && ARRAY_PUSH(writer->err, &job->result.counts, counts) < 0))
		return -1;
	job->result.events.items[job->result.events.count++] =
		(struct event){ (uint32_t)(time - run->start_time), id };
	run->event_count++;
	run->value_count += has_value;
	run->has_syscalls |= key && key->kind == EVENT_SYSCALL;
	run->has_provisional_ids |= !!(id & EDGE_IS_PROVISIONAL);
	return 0;
}

/* The loop that nearly every event passes through. It stops at the first event whose id
 * edge_ids_guess does not find, and returns how many events it has filled in. */
static __attribute__((noinline)) size_t fill_events(const struct job_events *writer,
						    struct event_run *run,
						    const struct raw_event *raw,
						    struct event *events, size_t count)
{
	const struct map by_event = writer->ids.by_event;
	const uint32_t *token_times = writer->token_clock.token_times.items;
	const uint32_t start = (uint32_t)run->start_time;
	uint32_t id, any_id = 0;
	size_t i = 0;

	for (; i < count && edge_ids_guess(&by_event, &raw[i], &id); i++) {
		events[i].edge = id;
		any_id |= id;
		events[i].time = token_clock_low_time(token_times, raw[i].position) - start;
	}
	run->has_provisional_ids |= !!(any_id & EDGE_IS_PROVISIONAL);
	return i;
}

/* Returns how many of the events fit the run and can get their times from fill_events, or -1. */
static ptrdiff_t count_fast_events(struct job_events *writer, const struct event_run *run,
				   const struct raw_event *raw, size_t count)
{
	uint64_t first = time_at(writer, raw->position);
	uint64_t latest = min_u64(writer->settings->options.to_time,
				  min_u64(run->start_time + UINT32_MAX, INT64_MAX - 1));

	if (first < writer->last_time || first > latest)
		return 0;
	/* Without this early test, each event in a long stretch between timestamps would run the
	 * whole loop below. */
	int is_near = token_clock_prepare(writer->err, &writer->token_clock, raw->position,
					  raw->position);

	if (is_near <= 0)
		return is_near;
	/* Times rise within a segment, so if the last event fits, all do. */
	for (; count; count /= 2) {
		uint64_t last = time_at(writer, raw[count - 1].position);
		int result = last >= first && last <= latest
				     ? token_clock_prepare(writer->err, &writer->token_clock,
							   raw->position, raw[count - 1].position)
				     : 0;

		if (result)
			return result < 0 ? -1 : (ptrdiff_t)count;
	}
	return 0;
}

/* Adds the graph's events for as long as they fit the open run. Returns how many, or -1. */
static ptrdiff_t add_common_events(struct job_events *writer, const struct flow *flow, size_t first,
				   size_t most)
{
	const struct raw_event *raw = flow->cursor.events.items + first;
	struct job *job = writer->job;
	struct event_run *run = job->result.runs.count ? &ARRAY_LAST(&job->result.runs) : NULL;
	struct event *events = job->result.events.items + job->result.events.count;
	uint32_t id;

	if (!raw->from || !run || writer->ends_run ||
	    writer->last_time > writer->settings->options.to_time)
		return 0;
	ptrdiff_t timely = count_fast_events(writer, run, raw,
					     min_u64(most, RUN_EVENT_LIMIT - run->event_count));
	size_t count = 0;

	if (timely <= 0)
		return timely;
	/* edge_ids_find moves the entry to where the next guess looks. */
	while (count < (size_t)timely && raw[count].from) {
		if (edge_ids_find(writer->err, &writer->ids, &raw[count], &id) < 0)
			return -1;
		count += fill_events(writer, run, raw + count, events + count,
				     (size_t)timely - count);
	}
	if (flow->cursor.has_counts && add_counts(writer, flow, first, count) < 0)
		return -1;
	writer->last_time = run->start_time + events[count - 1].time;
	job->result.events.count += count;
	run->event_count += (uint32_t)count;
	return (ptrdiff_t)count;
}

static int add_interval(struct job_events *writer, const struct flow *flow,
			const struct interval_change *change, size_t end)
{
	/* Between two on-CPU intervals, the thread may have run on another CPU. */
	writer->ends_run |= change->context->interval != writer->interval;
	writer->interval = change->context->interval;
	size_t next = min_u64(change->first_event, end);

	for (next += skip_events(writer, flow, next, end - next); next < end;) {
		ptrdiff_t count = add_common_events(writer, flow, next, end - next);

		if (count < 0 ||
		    (!count && add_event(writer, flow, change->context->thread, next) < 0))
			return -1;
		next += (size_t)count ?: 1;
	}
	return 0;
}

void job_events_begin(struct job_events *writer, struct job *job, size_t events_to_skip)
{
	writer->job = job;
	writer->events_to_skip = events_to_skip;
	writer->last_time = 0;
	writer->uncounted = (struct event_counts){ 0 };
	edge_ids_refresh(&writer->ids);
}

int job_events_add_segment(struct job_events *writer, const struct flow *flow)
{
	const struct timestamps *timestamps = &flow->cursor.tokens.timestamps;
	struct job *job = writer->job;
	size_t count = flow->cursor.events.count;

	writer->events_to_skip -= min_u64(flow->skipped_events, writer->events_to_skip);
	writer->next_value = writer->counted_instructions = 0;
	writer->counted_cycles = timestamps->cycles[0];
	token_clock_begin(&writer->token_clock, timestamps,
			  settings_share_clock(writer->settings)
				  ? writer->settings->info.tsc
				  : (struct tsc_conversion){ .mult = 1 });
	if (job->result.events.count + count > JOB_EVENT_LIMIT)
		return error_set(
			writer->err,
			"one piece of its trace holds more than the limit of %u events; decode it with less detail",
			JOB_EVENT_LIMIT);
	if (ARRAY_RESERVE(writer->err, &job->result.events,
			  max_u64(job->result.events.count + count, job->input.size / 2)) < 0)
		return -1;
	ARRAY_EACH(change, &flow->interval_changes) {
		bool is_last = change == &ARRAY_LAST(&flow->interval_changes);

		if (add_interval(writer, flow, change,
				 is_last ? count : min_u64(count, change[1].first_event)) < 0)
			return -1;
	}
	writer->uncounted = take_counts(writer, flow->cursor.instruction_count,
					timestamps->cycles[timestamps->count - 1]);
	return 0;
}

void job_events_end(struct job_events *writer)
{
	struct job *job = writer->job;

	seal_run(job);
	if (job->input.size < job->input.trace.size)
		job->result.uncounted = writer->uncounted;
}
