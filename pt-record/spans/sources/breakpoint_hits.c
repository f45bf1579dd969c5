#include "pt-record/spans/sources/breakpoint_hits.h"

#include <sys/epoll.h>

#include "pt-record/perf/event.h"
#include "pt-record/spans/sources/parked_goroutines.h"
#include "pt-record/spans/sources/probe_cost.h"
#include "pt-record/system/alarm.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/kernel_settings.h"

#define HIT_STACK_SIZE (32 * KIB)
#define SCARCE_HIT_STACK_SIZE (8 * KIB)
/* Room for a hit's record without its stack, and for a record of a loss before it. */
#define RECORD_OVERHEAD 512
/* Waking the recorder costs the target more than a hit does, so frequent hits are read in batches,
 * this far apart. Trace is overwritten sooner than samples are. */
#define REST_WITH_SAMPLES NS_PER_MS
#define REST_WITH_TRACE (NS_PER_MS / 4)
#define RATE_WINDOW (200 * NS_PER_MS)

struct breakpoint_hits {
	struct probes probes;
	/* A copy of the monitor's, with an epoll that can be muted. */
	struct event_scope ring_scope;
	ARRAY(struct ring) rings; /* in the order of scope->cpus */
	struct ring_merger merger;
	struct stoppers stoppers;
	struct parked_goroutines parked;
	struct alarm alarm;
	uint64_t rest_until, last_read_at; /* on the monotonic clock */
	uint64_t last_hit_time;
	uint64_t lost_hits;
	uint64_t window_start, window_hits, window_calls;
	bool is_muted, has_told_cost;
};

static struct breakpoint_hits *hits_of(struct probes *probes)
{
	return (struct breakpoint_hits *)probes;
}

/* ---- What the tracker asks */

/* Where the perf clock cannot be read, the latest hit gives a time that is a little early. */
static uint64_t read_clock(void *context)
{
	const struct breakpoint_hits *hits = context;

	return scope_now(hits->probes.context.scope)
		       ?: hits->last_hit_time + clock_ns(CLOCK_MONOTONIC) - hits->last_read_at;
}

static uint64_t watch_return(void *context, const struct open_span *span)
{
	struct breakpoint_hits *hits = context;
	uint64_t since =
		breakpoint_sets_watch_return(&hits->probes.sets, span->site, span->return_address);

	if (!since || since == NEVER_WATCHED)
		return since;

	uint64_t age = clock_ns(CLOCK_MONOTONIC) - since, now = read_clock(hits);

	return now - min_u64(age, now);
}

static int look_at_goroutine(struct error *err, void *context, const struct open_span *span,
			     uint64_t now, uint64_t *next)
{
	struct breakpoint_hits *hits = context;

	return parked_goroutines_look(err, &hits->parked, &hits->probes.context, span, now, next);
}

/* Before Linux 6.0 only the sum of all lost hits is known, and a span has two hits. */
static void count_lost(void *context, struct span_counts *ret)
{
	const struct breakpoint_hits *hits = context;
	const struct breakpoint_sets *sets = &hits->probes.sets;
	uint64_t lost =
		breakpoint_sets_lost_starts(sets) ?: hits->lost_hits / (1 + sets->times_spans);

	ret->totals.started += sets->times_spans ? lost : 0;
	ret->totals.lost += lost;
}

/* ---- What the breakpoint sets ask */

static int add_thread(struct error *err, void *context, struct breakpoint *breakpoint, uint32_t tid)
{
	struct breakpoint_hits *hits = context;
	const struct probes_context *owner = &hits->probes.context;

	for (size_t i = 0; i < hits->rings.count; i++) {
		uint32_t cpu = owner->scope->cpus.items[i];
		int trace = owner->trace_to_pause ? owner->trace_to_pause(owner->monitor, tid, cpu)
						  : -1;
		int added = trace < 0 ? 0
				      : breakpoint_add_pausing_event(err, breakpoint, owner->scope,
								     tid, cpu, trace);

		added = added ?: breakpoint_add_event(err, breakpoint, owner->scope, tid, cpu);
		if (added <= 0)
			return added;
		if (ring_redirect(err, &hits->rings.items[i], ARRAY_LAST(&breakpoint->events)) < 0)
			return -1;
	}
	return 1;
}

static void unwatched(void *context, uint64_t return_address)
{
	const struct breakpoint_hits *hits = context;

	tracker_unwatch(hits->probes.context.engine->tracker, return_address);
}

/* ---- Following sites */

/* Arms the stoppers. A site at which every traced thread then has a stopper is removed from
 * `sites`. */
static void arm_stoppers(struct breakpoint_hits *hits, uint32_t pid, site_list *sites)
{
	size_t threads = 0;

	if (!hits->stoppers.all.count)
		return;
	ARRAY_EACH(thread, hits->probes.context.only_threads)
		threads += thread->pid == pid;
	stoppers_keep_only(&hits->stoppers, pid, sites);
	for (size_t i = 0; i < sites->count; i++) {
		if (stoppers_arm(&hits->stoppers, pid, sites->items[i].address) == threads) {
			ARRAY_REMOVE(sites, i, 1);
			return;
		}
	}
}

static int follow(struct error *err, struct probes *probes, const id_list *pids)
{
	ARRAY_EACH(pid, pids) {
		AUTO(array_free) site_list sites = { 0 };

		if (recorder_list_sites(err, probes->context.engine->recorder, *pid, &sites) < 0)
			return -1;
		ARRAY_EACH(site, &sites)
			probes->are_armed |= site_starts_span(site);
		arm_stoppers(hits_of(probes), *pid, &sites);
		if (breakpoint_sets_place(err, &probes->sets, *pid, &sites) < 0)
			return -1;
	}
	probes->source.has_blind_spots = probes->sets.has_blind_spots;
	return 0;
}

/* ---- Reading hits */

static int take_hit(struct error *err, struct breakpoint_hits *hits, struct span record)
{
	const struct engine_context *engine = hits->probes.context.engine;
	struct call_event event;
	const struct site *site =
		breakpoint_read_sample(record, recorder_sites(engine->recorder), &event);

	hits->last_hit_time = event.time;
	hits->window_hits++;
	hits->window_calls += site && site_starts_span(site);
	if (tracker_hit(err, engine->tracker, site, &event) < 0)
		return -1;
	stoppers_restart(&hits->stoppers, &event);
	return 0;
}

static void listen_to_rings(struct breakpoint_hits *hits, bool is_muted)
{
	struct epoll_event wakes = { .events = is_muted ? 0 : EPOLLIN };

	if (is_muted != hits->is_muted)
		epoll_ctl(hits->probes.context.scope->poll_fd, EPOLL_CTL_MOD,
			  hits->ring_scope.poll_fd, &wakes);
	hits->is_muted = is_muted;
}

static int report(struct error *err, struct probes *probes)
{
	struct breakpoint_hits *hits = hits_of(probes);
	const struct engine_context *engine = probes->context.engine;
	const struct record_list *records = &hits->merger.ready;
	uint64_t now = read_clock(hits), began = clock_ns(CLOCK_MONOTONIC);
	uint64_t rest = capture_has_trace(engine->info) ? REST_WITH_TRACE : REST_WITH_SAMPLES;

	scope_clear_wakeups(&hits->ring_scope);
	if (merger_collect(err, &hits->merger) < 0)
		return -1;
	if (hits->merger.full_since)
		tracker_lose_hits(engine->tracker, hits->merger.full_since,
				  max_u64(read_clock(hits), hits->merger.full_since));
	hits->merger.full_since = 0;
	if (records->records.count > 2 ||
	    (records->records.count && began < hits->last_read_at + rest))
		hits->rest_until = probes->sets.times_spans ? began + rest : 0;
	ARRAY_EACH(listed, &records->records) {
		struct span raw = { records->bytes.data + listed->offset, listed->size };
		struct cursor header = cursor_over(raw);
		uint32_t type = cursor_u32(&header);

		hits->last_read_at = began;
		if (type == PERF_RECORD_LOST)
			hits->lost_hits += record_list_get(records, listed).lost_count;
		if (type == PERF_RECORD_SAMPLE && take_hit(err, hits, raw) < 0)
			return -1;
	}
	return tracker_look(err, engine->tracker, min_u64(now, read_clock(hits)));
}

static void check_cost(struct breakpoint_hits *hits, uint64_t now)
{
	struct probes *probes = &hits->probes;
	struct probe_load load = { now - hits->window_start, hits->window_calls,
				   hits->window_hits * probes->source.probe_cost };

	if (load.elapsed < RATE_WINDOW)
		return;
	if (!hits->has_told_cost && probe_load_is_heavy(load)) {
		probe_cost_report(probes->context.engine->target->name, load,
				  "BPF would cost less, and `pt-record check` says how to get it");
		hits->has_told_cost = true;
	}
	hits->window_start = now;
	hits->window_hits = hits->window_calls = 0;
}

static int adapt(struct error *err, struct probes *probes)
{
	struct breakpoint_hits *hits = hits_of(probes);
	uint64_t next_look = tracker_next_look(probes->context.engine->tracker);
	uint64_t now = clock_ns(CLOCK_MONOTONIC), span_time = read_clock(hits);

	(void)err;
	check_cost(hits, now);
	listen_to_rings(hits, now < hits->rest_until);
	if (hits->is_muted)
		alarm_ring_within(&hits->alarm, hits->rest_until - now);
	else if (hits->merger.waiting.records.count)
		alarm_ring_within(&hits->alarm, 0);
	else if (next_look != UINT64_MAX)
		alarm_ring_within(&hits->alarm, next_look - min_u64(span_time, next_look));
	return 0;
}

/* ---- Setting up */

static void destroy(struct probes *probes)
{
	struct breakpoint_hits *hits = hits_of(probes);

	tracker_set_source(probes->context.engine->tracker, NULL);
	breakpoint_sets_close(&probes->sets);
	stoppers_free(&hits->stoppers);
	ARRAY_EACH(ring, &hits->rings)
		ring_close(ring);
	array_free(&hits->rings);
	merger_free(&hits->merger);
	close_fd(&hits->ring_scope.poll_fd);
	close_fd(&hits->alarm.fd);
	free(hits);
}

/* A timed call's stack is copied at its end only. The samples within the call show the rest. */
static struct breakpoint_output describe_output(struct breakpoint_hits *hits)
{
	const struct probes_context *context = &hits->probes.context;
	const struct settings *settings = context->engine->settings;
	bool times_calls = settings_time_calls(settings);
	bool has_frame_arguments = settings_read_arguments(settings) &&
				   (!times_calls || context->engine->target->role == SITE_FROM);
	uint32_t start = has_frame_arguments ? ARGUMENT_STACK_SIZE : sizeof(uint64_t), end = start;

	if (probes_keep_stacks(context->engine, context->scope) && times_calls)
		end = RETURN_STACK_SIZE;
	else if (probes_keep_stacks(context->engine, context->scope))
		start = end =
			context->scope->memory_is_scarce ? SCARCE_HIT_STACK_SIZE : HIT_STACK_SIZE;
	return (struct breakpoint_output){ hits, start, end, .add_thread = add_thread,
					   .unwatched = unwatched };
}

/* The rings belong to dummy events of our own, so that they outlive any set of breakpoints. */
static int open_rings(struct error *err, struct breakpoint_hits *hits, size_t stack_size)
{
	const struct event_scope *scope = &hits->ring_scope;
	size_t usual = scope->memory_is_ample ? MIB : scope_ring_size(scope, 64 * KIB);
	size_t size = hits->probes.sets.times_spans && stack_size == RETURN_STACK_SIZE
			      ? 4 * usual
			      : max_u64(usual, 4 * stack_size);

	/* With no trace to keep, the hits can have a quarter of the memory that may be locked. */
	while (!hits->probes.context.engine->info->pt_config && size < MIB &&
	       8 * size * scope->cpus.count <= lockable_memory(scope->cpus.count))
		size *= 2;
	if (ARRAY_EXTEND(err, &hits->rings, scope->cpus.count) < 0)
		return -1;
	for (size_t i = 0; i < scope->cpus.count; i++) {
		struct perf_event_attr idle =
			event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
		struct ring *ring = &hits->rings.items[i];
		int fd = scope_open_event(scope, &idle, 0, scope->cpus.items[i], -1);

		*ring = (struct ring){ size, .scope = scope,
				       .largest_record = stack_size + RECORD_OVERHEAD };
		if (fd < 0)
			return event_refused(err, &idle, 0);
		if (ring_add_event(err, ring, fd) < 0 ||
		    ARRAY_PUSH(err, &hits->merger.rings, ring) < 0)
			return -1;
	}
	return 0;
}

int breakpoint_hits_create(struct error *err, struct probes_context context, struct probes **ret)
{
	static const struct probes_operations operations = { follow, NULL,  NULL,
							     report, adapt, destroy };
	struct breakpoint_hits *hits = calloc(1, sizeof(*hits));
	struct epoll_event wakes = { .events = EPOLLIN };

	if (!hits)
		return error_memory(err);
	*ret = &hits->probes;
	hits->probes =
		(struct probes){ &operations, context, .stoppers = &hits->stoppers,
				 .source = { hits, .count = count_lost, .read_clock = read_clock,
					     .watch_return = watch_return,
					     .look_at_goroutine = look_at_goroutine } };
	hits->alarm.fd = -1;
	hits->window_start = hits->last_read_at = clock_ns(CLOCK_MONOTONIC);
	hits->ring_scope = *context.scope;
	hits->ring_scope.poll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (hits->ring_scope.poll_fd < 0 ||
	    epoll_ctl(context.scope->poll_fd, EPOLL_CTL_ADD, hits->ring_scope.poll_fd, &wakes) < 0)
		return error_errno(err, "cannot wait on the rings");

	struct breakpoint_output output = describe_output(hits);

	breakpoint_sets_init(&hits->probes.sets, context.scope, context.engine->settings,
			     context.only_threads, output);
	hits->stoppers = (struct stoppers){ context.scope, &hits->merger,
					    .stack_size = output.start_stack_size };
	if (hits->probes.sets.times_spans)
		hits->probes.source.probe_cost = probe_cost_of_breakpoint(context.scope, -1);
	tracker_set_source(context.engine->tracker, &hits->probes.source);
	if (alarm_open(err, &hits->alarm) < 0 ||
	    scope_wait_on(err, context.scope, hits->alarm.fd) < 0)
		return -1;
	return open_rings(err, hits, output.end_stack_size);
}
