#include "pt-decode/pt/jobs/worker.h"

#include "common/pt/psb.h"
#include "pt-decode/pt/flow/checkpoint.h"
#include "pt-decode/pt/flow/graph_run.h"
#include "pt-decode/pt/jobs/job_events.h"
#include "pt-decode/pt/jobs/packet_text.h"
#include "pt-decode/pt/packets/token_reader.h"

#define CACHE_ENTRY_LIMIT (UINT32_C(1) << 19) /* nodes and edges, so that memory stays flat */

struct worker {
	struct error error;
	bool has_failed; /* so its graph may be half built */
	const struct settings *settings;
	struct known_code code;
	struct job_events events;
	struct flow flows[CURSORS_AT_ONCE];
};

/* One pass over a job's bytes. Its PSB segments are given to the flows in turn, and end in
 * order. */
struct pass {
	const struct job *job;
	struct span bytes;
	size_t size, next_start;
	bool is_last;
	size_t *event_count; /* if set, the events are only counted */
	const struct context *context;
	size_t segments_begun, segments_ended;
};

static void worker_destroy(struct worker *worker)
{
	graph_clear(&worker->code.graph);
	free(worker);
}

void idle_workers_free(idle_workers *idle)
{
	ARRAY_EACH(worker, idle)
		worker_destroy(*worker);
	array_free(idle);
}

int worker_hire(struct error *err, idle_workers *idle, const struct settings *settings,
		struct definitions *definitions, struct worker **ret)
{
	struct worker *worker = *ret =
		idle && idle->count ? idle->items[--idle->count] : calloc(1, sizeof(**ret));

	if (!worker)
		return error_memory(err);
	worker->settings = settings;
	worker->code.graph.level = settings->options.level;
	worker->code.graph.has_counts = settings->options.counts;
	worker->events = (struct job_events){
		.err = &worker->error,
		.settings = settings,
		.ids = { .registry = &definitions->edges, .code = &worker->code },
	};
	for (size_t i = 0; i < CURSORS_AT_ONCE; i++)
		flow_init(&worker->flows[i], &worker->error, settings, &worker->code);
	return 0;
}

static void forget_events(struct worker *worker)
{
	checkpoints_clear(&worker->code);
	intern_free(&worker->code.edge_keys);
	edge_ids_clear(&worker->events.ids);
}

static bool caches_are_full(const struct worker *worker)
{
	return worker->code.graph.nodes.count + worker->events.ids.by_event.count +
		       worker->code.edge_keys.keys.count >
	       CACHE_ENTRY_LIMIT;
}

void worker_dismiss(struct worker *worker, idle_workers *idle)
{
	struct error ignored;

	if (!worker)
		return;
	forget_events(worker);
	graph_end_recording(&worker->code.graph);
	code_cache_clear(&worker->code.cache);
	job_events_deinit(&worker->events);
	for (size_t i = 0; i < CURSORS_AT_ONCE; i++)
		flow_deinit(&worker->flows[i]);
	memset(worker->flows, 0, sizeof(worker->flows));
	if (!idle || worker->has_failed || ARRAY_PUSH(&ignored, idle, worker) < 0)
		worker_destroy(worker);
}

static struct flow *flow_of(struct worker *worker, size_t segment)
{
	return &worker->flows[segment % CURSORS_AT_ONCE];
}

/* The flow of the segment that was begun last. There must be one. */
static const struct flow *newest_flow(struct worker *worker, const struct pass *pass)
{
	return flow_of(worker, pass->segments_begun - 1);
}

static bool may_begin_segment(struct worker *worker, const struct pass *pass)
{
	size_t under_way = pass->segments_begun - pass->segments_ended;

	if (pass->next_start >= pass->size || under_way == CURSORS_AT_ONCE)
		return false;
	/* Wait while a segment still has to report the frequency, since only one may. Also wait if
	 * the caches must be cleared, which cannot happen while a segment is under way. */
	return !under_way ||
	       (!newest_flow(worker, pass)->unreported_ratio && !caches_are_full(worker));
}

static int note_progress(struct flow *flow, int flow_result)
{
	flow->is_on_graph = flow_result > 0;
	return flow_result < 0 ? -1 : 0;
}

static int begin_segment(struct worker *worker, struct pass *pass)
{
	const struct job *job = pass->job;
	bool is_first = !pass->segments_begun;
	const struct flow *before = newest_flow(worker, pass);
	uint64_t earliest_tsc = is_first ? job->input.first_tsc
					 : timestamps_last_tsc(&before->cursor.tokens.timestamps);
	struct flow *flow = flow_of(worker, pass->segments_begun++);
	struct trace_config config = trace_config_of(worker->settings);
	size_t start = pass->next_start;

	if (caches_are_full(worker)) {
		graph_clear(&worker->code.graph);
		forget_events(worker);
	}
	pass->next_start = psb_find(pass->bytes, start + PSB_SIZE);
	flow->segment =
		(struct psb_segment){ { pass->bytes.data + start, pass->bytes.size - start },
				      pass->next_start - start,
				      job->input.offset + start,
				      job->input.reference_tsc };
	flow->is_fresh = is_first && job->input.is_fresh;
	flow->is_last = pass->is_last || pass->next_start < pass->bytes.size;
	flow->has_one_context = job->input.contexts.count == 1;
	flow->skippable_size = is_first ? job->input.repeated_size : 0;
	flow->unreported_ratio = is_first ? 0 : before->unreported_ratio;
	if (tokens_read(&worker->error, &flow->cursor.tokens, &config, &flow->segment,
			earliest_tsc) < 0)
		return -1;
	flow->contexts_end = job->input.contexts.items + job->input.contexts.count;
	while (pass->context + 1 < flow->contexts_end &&
	       pass->context[1].tsc <= flow->cursor.tokens.timestamps.tsc[0])
		pass->context++;
	flow->context = pass->context;
	return note_progress(flow, flow_begin(flow));
}

static int run_graph(struct worker *worker)
{
	struct flow *running[CURSORS_AT_ONCE];
	struct decode_cursor *cursors[CURSORS_AT_ONCE];
	size_t count = 0;

	for (size_t i = 0; i < CURSORS_AT_ONCE; i++) {
		running[count] = &worker->flows[i];
		cursors[count] = &worker->flows[i].cursor;
		count += worker->flows[i].is_on_graph;
	}
	struct flow *stopped = running[graph_run(&worker->code.graph, cursors, count)];

	return note_progress(stopped, flow_resume(stopped));
}

static int end_segment(struct worker *worker, struct pass *pass)
{
	const struct flow *flow = flow_of(worker, pass->segments_ended++);

	if (!pass->event_count)
		return job_events_add_segment(&worker->events, flow);
	*pass->event_count += flow->skipped_events + flow->cursor.events.count;
	return 0;
}

static int run_pass(struct worker *worker, struct pass *pass)
{
	int result = 0;

	pass->context = pass->job->input.contexts.items;
	/* A job that failed may have left flows on the graph. */
	for (size_t i = 0; i < CURSORS_AT_ONCE; i++)
		worker->flows[i].is_on_graph = false;
	while (result == 0) {
		if (may_begin_segment(worker, pass))
			result = begin_segment(worker, pass);
		else if (pass->segments_ended == pass->segments_begun)
			break;
		else if (flow_of(worker, pass->segments_ended)->is_on_graph)
			result = run_graph(worker);
		else
			result = end_segment(worker, pass);
	}
	return result;
}

static int decode_job(struct worker *worker, struct job *job)
{
	size_t repeated_size = min_u64(job->input.repeated_size, job->input.trace.size),
	       repeated_events = 0;
	struct pass repeat = { job,
			       { job->input.trace.data, repeated_size },
			       repeated_size,
			       .is_last = job->input.repeated_was_last,
			       .event_count = &repeated_events };
	struct pass whole = { job, buffer_span(&job->input.trace), job->input.size,
			      .is_last = job->input.is_last };

	/* An earlier job may have decoded the start of this one. The same bytes always give the
	 * same events, so decoding them again counts the events to leave out. */
	if (run_pass(worker, &repeat) < 0)
		return -1;
	job_events_begin(&worker->events, job, repeated_events);
	if (run_pass(worker, &whole) < 0)
		return -1;
	job_events_end(&worker->events);
	return 0;
}

void worker_run(struct worker *worker, struct job *job)
{
	job->result.failed = (worker->settings->options.level == LEVEL_PACKETS
				      ? packet_text_write(&worker->error, worker->settings, job)
				      : decode_job(worker, job)) < 0;
	if (job->result.failed)
		job->result.error = worker->error;
	worker->has_failed |= job->result.failed;
	buffer_free(&job->input.trace);
}
