#include "pt-decode/schedule/worker.h"

#include <libdeflate.h>

#include "common/psb.h"
#include "pt-decode/output/packet_text.h"

#define RUN_EVENT_LIMIT 16384
#define JOB_EVENT_LIMIT (UINT32_C(1) << 26)
#define CACHE_ENTRY_LIMIT (UINT32_C(1) << 19) /* nodes and edges, so that memory stays flat */

enum {
	RECENT_PAIR_BITS = 15
};

struct known_edge {
	uint32_t id; /* in the stream, or with EDGE_IS_NEW in the job numbered `job_number` */
	uint32_t job_number;
};

struct worker {
	struct error error;
	struct flow flow;
	struct definitions *definitions;
	ARRAY(struct known_edge) edges; /* by the number in flow.edge_keys */
	struct map edge_of_pair; /* two nodes to an id in the stream, or to that number << 32 */

	/* In front of that map, whose collisions would cost a wrong guess of the CPU's each. */
	struct map_slot recent_pairs[1 << RECENT_PAIR_BITS];

	struct job *job;
	uint32_t job_number;
	size_t events_to_skip, next_value;
	uint64_t tenure;
	bool ends_run;
	uint64_t last_time, last_tsc;
	uint64_t counted_instructions, uncounted_cycles;
	uint32_t counted_cycles;
};

int worker_create(struct error *err, const struct settings *settings,
		  struct definitions *definitions, struct worker **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_memory(err);
	flow_init(&(*ret)->flow, &(*ret)->error, settings);
	(*ret)->definitions = definitions;
	return 0;
}

static void free_caches(struct worker *worker)
{
	graph_clear(&worker->flow.graph);
	intern_free(&worker->flow.edge_keys);
	array_free(&worker->edges);
	map_free(&worker->edge_of_pair);
}

static void forget_caches(struct worker *worker)
{
	free_caches(worker);
	memset(worker->recent_pairs, 0, sizeof(worker->recent_pairs));
}

void worker_destroy(struct worker *worker)
{
	if (!worker)
		return;
	free_caches(worker);
	flow_deinit(&worker->flow);
	free(worker);
}

/* Returns 0 if memory runs out. */
static uint32_t id_of_key(struct worker *worker, uint32_t number)
{
	struct job *job = worker->job;

	if (ARRAY_EXTEND(&worker->error, &worker->edges, number + 1) < 0)
		return 0;
	struct known_edge *known = &worker->edges.items[number];

	if (known->id && (!(known->id & EDGE_IS_NEW) || known->job_number == worker->job_number))
		return known->id;
	const struct edge_key *key = intern_key(&worker->flow.edge_keys, number);

	*known = (struct known_edge){ definitions_find(worker->definitions, key),
				      worker->job_number };
	if (!known->id && ARRAY_PUSH(&worker->error, &job->new_edges, *key) == 0)
		known->id = EDGE_IS_NEW | (uint32_t)(job->new_edges.count - 1);
	return known->id;
}

static uint64_t pair_of(const struct raw_event *event)
{
	return (uint64_t)event->from << 32 | event->to;
}

static uint32_t id_of_pair(struct worker *worker, const struct raw_event *event)
{
	uint64_t known = map_get(&worker->edge_of_pair, pair_of(event));
	uint32_t number = (uint32_t)(known >> 32);

	if ((uint32_t)known)
		return (uint32_t)known;
	if (!number) {
		struct edge_key key = graph_edge(&worker->flow.graph, event->from, event->to);

		if (intern_add(&worker->error, &worker->flow.edge_keys, &key, sizeof(key),
			       &number) < 0)
			return 0;
	}
	uint32_t id = id_of_key(worker, number);
	uint64_t learnt = id & EDGE_IS_NEW ? (uint64_t)number << 32 : id;

	return !id || (learnt != known &&
		       map_put(&worker->error, &worker->edge_of_pair, pair_of(event), learnt) < 0)
		       ? 0
		       : id;
}

static uint64_t time_at(const struct worker *worker, uint32_t moment)
{
	const struct settings *settings = worker->flow.settings;
	uint64_t tsc = tokens_tsc(&worker->flow.track.tokens, moment);

	return min_u64(settings->trace.is_untimed ? tsc : tsc_to_ns(&settings->info.tsc, tsc),
		       INT64_MAX);
}

static void seal_run(struct job *job)
{
	if (!job->runs.count)
		return;
	struct event_run *run = &ARRAY_LAST(&job->runs);

	if (!run->has_new_edges)
		run->checksum = libdeflate_crc32(0, job->events.items + run->first_event,
						 run->event_count * sizeof(struct event));
}

static int run_for(struct worker *worker, struct traced_thread *thread, uint64_t time,
		   struct event_run **ret)
{
	struct job *job = worker->job;

	if (job->runs.count && !worker->ends_run) {
		*ret = &ARRAY_LAST(&job->runs);
		if ((*ret)->event_count < RUN_EVENT_LIMIT &&
		    time - (*ret)->start_time <= UINT32_MAX)
			return 0;
	}
	seal_run(job);
	worker->ends_run = false;
	if (ARRAY_PUSH(&worker->error, &job->runs,
		       (struct event_run){ thread, time, .first_event = (uint32_t)job->events.count,
					   .first_value = (uint32_t)job->values.count }) < 0)
		return -1;
	*ret = &ARRAY_LAST(&job->runs);
	return 0;
}

static struct event_counts count_up_to(struct worker *worker, uint64_t instructions,
				       uint32_t moment)
{
	uint32_t cycles = tokens_cycles(&worker->flow.track.tokens, moment);
	struct event_counts counts = { instructions - worker->counted_instructions,
				       worker->uncounted_cycles +
					       (uint32_t)(cycles - worker->counted_cycles) };

	worker->counted_instructions = instructions;
	worker->counted_cycles = cycles;
	worker->uncounted_cycles = 0;
	return counts;
}

/* Takes any one event. */
static int finish_event(struct worker *worker, struct traced_thread *thread, size_t index)
{
	const struct flow *flow = &worker->flow;
	const struct decode_options *options = &flow->settings->options;
	const struct raw_event *raw = &flow->track.events.items[index];
	const struct edge_key *key = raw->from ? NULL : intern_key(&flow->edge_keys, raw->to);
	uint64_t time = worker->last_time =
		max_u64(worker->last_time, time_at(worker, raw->moment));
	bool has_value = key && key->value_count;
	uint64_t value = has_value ? flow->values.items[worker->next_value++] : 0;
	struct event_counts counts = { 0 };
	struct job *job = worker->job;
	struct event_run *run;

	if (options->counts)
		counts = count_up_to(worker, flow->instruction_counts.items[index], raw->moment);
	if (worker->events_to_skip) {
		worker->events_to_skip--;
		return 0;
	}
	if (time < options->from_time || time > options->to_time)
		return 0;
	if (has_value && key->kind == EVENT_GAP)
		value = max_u64(time_at(worker, (uint32_t)value), time) - time;
	uint32_t id = key ? id_of_key(worker, raw->to) : id_of_pair(worker, raw);

	if (!id || run_for(worker, thread, time, &run) < 0 ||
	    (has_value && ARRAY_PUSH(&worker->error, &job->values, value) < 0) ||
	    (options->counts && ARRAY_PUSH(&worker->error, &job->counts, counts) < 0))
		return -1;
	job->events.items[job->events.count++] =
		(struct event){ (uint32_t)(time - run->start_time), id };
	run->event_count++;
	run->value_count += has_value;
	run->has_new_edges |= !!(id & EDGE_IS_NEW);
	return 0;
}

/* Returns how many of the events are the graph's, with an edge that the stream has already. */
static size_t fill_known_edges(struct worker *worker, const struct raw_event *raw,
			       struct event *events, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t pair = pair_of(&raw[i]);
		struct map_slot *recent =
			&worker->recent_pairs[pair * UINT64_C(0x9e3779b97f4a7c15) >>
					      (64 - RECENT_PAIR_BITS)];

		if (unlikely(recent->key != pair)) {
			uint32_t id = (uint32_t)map_get(&worker->edge_of_pair, pair);

			if (!id)
				return i;
			*recent = (struct map_slot){ pair, id };
		}
		events[i].edge = (uint32_t)recent->value;
	}
	return count;
}

/* The same times as time_at, in 64-bit arithmetic, by counting from the slice's first mark. */
static void fill_times(const struct tokens *slice_tokens, struct tsc_conversion conversion,
		       uint64_t start, const struct raw_event *raw, struct event *events,
		       size_t count)
{
	const struct tokens tokens = *slice_tokens;
	const uint64_t origin = tokens.marks.items[0].tsc;
	const uint64_t remainder =
		origin * conversion.mult & ((UINT64_C(1) << conversion.shift) - 1);
	const uint32_t origin_time = (uint32_t)(tsc_to_ns(&conversion, origin) - start);

	for (size_t i = 0; i < count; i++) {
		const struct mark *mark = tokens_mark_before(&tokens, raw[i].moment);
		uint64_t ticks =
			mark->tsc - origin +
			((mark[1].tsc - mark->tsc) * mark_progress(mark, raw[i].moment) >> 32);

		events[i].time = origin_time + (uint32_t)((ticks * conversion.mult + remainder) >>
							  conversion.shift);
	}
}

/* Takes the graph's events with known edges, for as long as they fit the run that is open. */
static size_t finish_common_events(struct worker *worker, size_t first, size_t end)
{
	struct job *job = worker->job;
	const struct settings *settings = worker->flow.settings;
	const struct tokens *tokens = &worker->flow.track.tokens;
	const struct raw_event *raw = worker->flow.track.events.items + first;
	struct tsc_conversion conversion = settings_share_clock(settings)
						   ? settings->info.tsc
						   : (struct tsc_conversion){ 0, 1, 0 };
	struct event_run *run = job->runs.count ? &ARRAY_LAST(&job->runs) : NULL;
	struct event *events = job->events.items + job->events.count;

	if (!raw->from || !run || worker->ends_run || worker->events_to_skip ||
	    worker->last_time > settings->options.to_time || conversion.shift > 32 ||
	    ARRAY_LAST(&tokens->marks).tsc - tokens->marks.items[0].tsc > INT32_MAX)
		return first;
	size_t count = fill_known_edges(worker, raw, events,
					min_u64(end - first, RUN_EVENT_LIMIT - run->event_count));

	if (!count || time_at(worker, raw->moment) < worker->last_time)
		return first;
	/* Times rise within a slice, so the last one speaks for all. */
	uint64_t latest = min_u64(settings->options.to_time,
				  min_u64(run->start_time + UINT32_MAX, INT64_MAX - 1));

	while (count && time_at(worker, raw[count - 1].moment) > latest)
		count /= 2;
	fill_times(tokens, conversion, run->start_time, raw, events, count);
	worker->last_time = count ? run->start_time + events[count - 1].time : worker->last_time;
	job->events.count += count;
	run->event_count += (uint32_t)count;
	return first + count;
}

static int finish_slice(struct worker *worker)
{
	const struct flow *flow = &worker->flow;
	const struct tokens *tokens = &flow->track.tokens;
	struct job *job = worker->job;
	size_t count = flow->track.events.count;

	worker->next_value = 0;
	worker->counted_cycles = tokens->marks.items[0].cycles;
	if (job->events.count + count > JOB_EVENT_LIMIT)
		return error_set(
			&worker->error,
			"one piece of its trace holds more than the limit of %u events; decode it with less detail",
			JOB_EVENT_LIMIT);
	if (ARRAY_RESERVE(&worker->error, &job->events,
			  max_u64(job->events.count + count, job->size / 2)) < 0)
		return -1;
	ARRAY_EACH(change, &flow->tenure_changes) {
		size_t end = change == &ARRAY_LAST(&flow->tenure_changes)
				     ? count
				     : min_u64(count, change[1].first_event);

		/* Between two tenures, the thread may have run on another CPU. */
		worker->ends_run |= change->context->tenure != worker->tenure;
		worker->tenure = change->context->tenure;
		for (size_t next = change->first_event;
		     next < end && (next = finish_common_events(worker, next, end)) < end; next++) {
			if (finish_event(worker, change->context->thread, next) < 0)
				return -1;
		}
	}
	worker->uncounted_cycles +=
		(uint32_t)(ARRAY_LAST(&tokens->marks).cycles - worker->counted_cycles);
	return 0;
}

/* With `event_count`, it only counts. */
static int decode_bytes(struct worker *worker, struct span bytes, size_t size, bool is_last,
			size_t *event_count)
{
	struct flow *flow = &worker->flow;
	const struct job *job = worker->job;

	flow->context = job->contexts.items;
	flow->contexts_end = job->contexts.items + job->contexts.count;
	flow->is_fresh = job->is_fresh;
	flow->unreported_ratio = 0;
	flow->instruction_count = worker->counted_instructions = worker->uncounted_cycles = 0;
	worker->last_tsc = job->first_tsc;
	for (size_t start = 0, end; start < size; start = end) {
		end = psb_find(bytes, start + PSB_SIZE);
		struct slice slice = { { bytes.data + start, bytes.size - start },
				       end - start,
				       job->offset + start,
				       job->reference_tsc };

		if (flow->graph.nodes.count + flow->edge_keys.keys.count > CACHE_ENTRY_LIMIT)
			forget_caches(worker);
		if (tokens_read(&worker->error, &flow->track.tokens, &flow->settings->trace, &slice,
				worker->last_tsc) < 0 ||
		    flow_run(flow, &slice, is_last || end < size || size < bytes.size) < 0)
			return -1;
		worker->last_tsc = ARRAY_LAST(&flow->track.tokens.marks).tsc;
		if (event_count)
			*event_count += flow->track.events.count;
		else if (finish_slice(worker) < 0)
			return -1;
	}
	return 0;
}

static int decode_job(struct worker *worker, struct job *job)
{
	struct span repeated = { job->trace.data, min_u64(job->repeated_size, job->trace.size) };

	worker->job = job;
	worker->job_number++;
	worker->events_to_skip = worker->last_time = 0;
	/* The first bytes of a trace always give the first of its events, so a count says which. */
	if (decode_bytes(worker, repeated, repeated.size, job->repeated_was_last,
			 &worker->events_to_skip) < 0 ||
	    decode_bytes(worker, buffer_span(&job->trace), job->size, job->is_last, NULL) < 0)
		return -1;
	seal_run(job);
	if (job->size < job->trace.size)
		job->uncounted = (struct event_counts){ worker->flow.instruction_count -
								worker->counted_instructions,
							worker->uncounted_cycles };
	return 0;
}

void worker_run(struct worker *worker, struct job *job)
{
	const struct settings *settings = worker->flow.settings;

	if (!job->size)
		return;
	job->failed = (settings->options.level == LEVEL_PACKETS
			       ? packet_text_write(&worker->error, settings, job)
			       : decode_job(worker, job)) < 0;
	if (job->failed)
		job->error = worker->error;
	buffer_free(&job->trace);
}
