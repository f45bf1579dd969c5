#include "pt-record/spans/sources/kernel_spans.h"

#include <bpf/bpf.h>
#include <stdio.h>

#include "common/util/notice.h"
#include "pt-record/spans/sources/kernel_breakpoints.h"
#include "pt-record/spans/sources/kernel_source.h"
#include "pt-record/spans/sources/obstacles.h"
#include "pt-record/spans/sources/probe_cost.h"
#include "pt-record/spans/sources/release_probes.h"
#include "pt-record/spans/sources/return_probes.h"
#include "pt-record/spans/sources/site_probes.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/process_memory.h"

/* At this rate, single-stepping a return takes 1% of a core in a virtual machine. */
#define HOT_CALLS_PER_SECOND 1000
#define TIME_TO_COOL NS_PER_SECOND
#define TIME_AFTER_FAILURE (10 * NS_PER_SECOND)
#define MOST_STRAY_HITS_PER_SECOND 20000
/* Warn only after this many costly windows, since the first may be spent in learning. */
#define COSTLY_WINDOWS 4

enum probe_state {
	STATE_UNARMED,
	STATE_BREAKPOINTS,
	STATE_COLD,
	STATE_LEARNING,
	STATE_HOT
};

struct kernel_spans {
	struct kernel_source kernel;

	/* What one reading of the ring gave. */
	ARRAY(struct ended_span) ended;
	ARRAY(struct argument_strings) strings;
	ARRAY(struct return_record) returns;
	id_list traced;

	enum probe_state state;
	uint64_t state_since, last_busy;
	/* By the pid of each process with the trigger: enum obstacle, plus one. */
	struct map obstacles;
	enum obstacle obstacle; /* the greatest of `obstacles` */
	bool is_proven;
	struct kernel_breakpoints breakpoints;
	struct uprobes uprobes;
	struct return_probes return_probes;
	struct site_probes sites;
	struct release_probes releases;
	bool has_missed_starts, has_told_of_arguments;

	struct probe_costs costs;
	struct span_totals window_totals; /* at the start of the window */
	unsigned costly_windows;
};

static struct kernel_spans *spans_of(struct probes *probes)
{
	return (struct kernel_spans *)probes;
}

static const struct engine_context *engine_of(const struct kernel_spans *spans)
{
	return spans->kernel.probes.context.engine;
}

static struct process *process_of(const struct kernel_spans *spans, uint32_t pid)
{
	return processes_find(recorder_processes(engine_of(spans)->recorder), pid);
}

/* ---- What the tracker asks */

static uint64_t watch_return(void *context, const struct open_span *span)
{
	struct kernel_spans *spans = context;
	const struct site *site =
		site_table_find(recorder_sites(engine_of(spans)->recorder), span->site);
	uint64_t stack[RETURN_STACK_BYTES / sizeof(uint64_t)] = { 0 }, since;
	struct error no_memory;

	if (spans->state == STATE_BREAKPOINTS)
		return kernel_breakpoints_watch_return(&spans->breakpoints, span->site,
						       span->return_address);
	if (spans->state != STATE_HOT && site && site->has_all_returns)
		return spans->state_since;

	size_t size = memory_read(span->tid, span->slot, stack, sizeof(stack));

	size = stack[0] == span->return_address ? size : sizeof(*stack);
	stack[0] = span->return_address;
	return return_probes_watch(&no_memory, &spans->return_probes, span->pid,
				   (struct span){ (const uint8_t *)stack, size }, &since) < 0
		       ? NEVER_WATCHED
		       : since;
}

/* ---- Putting probes into a process */

static int arm(struct error *err, struct kernel_spans *spans, uint32_t pid)
{
	AUTO(array_free) site_list sites = { 0 };

	if (map_get(&spans->obstacles, pid) &&
	    recorder_list_sites(err, engine_of(spans)->recorder, pid, &sites) < 0)
		return -1;
	if (!sites.count && uprobes_note_process(err, &spans->uprobes, pid, NULL) < 0)
		return -1;
	if (spans->state == STATE_BREAKPOINTS)
		return breakpoint_sets_place(err, &spans->kernel.probes.sets, pid, &sites);
	if (site_probes_add(err, &spans->sites, process_of(spans, pid), &sites) < 0)
		return -1;
	return spans->kernel.probes.source.has_goroutines
		       ? release_probes_add(err, &spans->releases)
		       : 0;
}

/* ---- States */

static void forget_returns(const struct kernel_spans *spans)
{
	for (uint64_t key; bpf_map_get_next_key(spans->kernel.programs->returns, NULL, &key) == 0 &&
			   bpf_map_delete_elem(spans->kernel.programs->returns, &key) == 0;)
		continue;
}

static void want_uprobes(struct kernel_spans *spans, enum probe_state state, enum probe_state other)
{
	for (enum uprobe_purpose purpose = UPROBES_JUMPS; purpose < UPROBES_PURPOSE_COUNT;
	     purpose++) {
		enum probe_state first = purpose == UPROBES_HOT ? STATE_HOT : STATE_COLD;
		enum probe_state last = purpose == UPROBES_COLD ? STATE_LEARNING : STATE_HOT;

		uprobes_want(&spans->uprobes, purpose,
			     (state >= first && state <= last) ||
				     (other >= first && other <= last));
	}
}

static void want_release_probes(struct kernel_spans *spans, uint64_t now)
{
	release_probes_adapt(&spans->releases, spans->state >= STATE_COLD,
			     now < spans->kernel.parked.has_slow_until, now);
}

/* The only place where the state changes. The new probes are in place before the program is told to
 * use them, and the old ones go after that. */
static int enter(struct error *err, struct kernel_spans *spans, enum probe_state state)
{
	struct kernel_state *shared = spans->kernel.programs->state;
	enum probe_state earlier = spans->state;
	bool changes_kind = (earlier == STATE_BREAKPOINTS) != (state == STATE_BREAKPOINTS);
	bool needs_arming = changes_kind || earlier == STATE_UNARMED;

	spans->state = state;
	want_uprobes(spans, state, earlier);
	want_release_probes(spans, clock_ns(CLOCK_MONOTONIC));
	MAP_EACH(slot, &spans->obstacles) {
		if (needs_arming && arm(err, spans, (uint32_t)slot->key) < 0)
			return -1;
	}
	if (uprobes_apply(err, &spans->uprobes) < 0)
		return -1;
	if (state == STATE_COLD && needs_arming)
		site_probes_verify(&spans->sites);
	if (changes_kind)
		forget_returns(spans);
	if (earlier != STATE_COLD && earlier != STATE_LEARNING)
		spans->state_since = clock_ns(CLOCK_MONOTONIC);
	shared->learns_returns = state == STATE_LEARNING;
	shared->is_hot = state == STATE_HOT;
	shared->uses_breakpoints = state == STATE_BREAKPOINTS;
	if (changes_kind || state == STATE_HOT)
		tracker_watch_again(engine_of(spans)->tracker);
	if (state != STATE_BREAKPOINTS)
		breakpoint_sets_close(&spans->kernel.probes.sets);
	want_uprobes(spans, state, state);
	return uprobes_apply(err, &spans->uprobes);
}

static void update_obstacles(struct kernel_spans *spans)
{
	struct uprobes *uprobes = &spans->uprobes;

	ARRAY_EACH(pid, &uprobes->came_late)
		tracker_distrust(engine_of(spans)->tracker, *pid);
	uprobes->came_late.count = 0;
	if (uprobes->has_missed_starts && !spans->has_missed_starts)
		notice("other processes run the trigger's file too, so a new child of the target is probed only some milliseconds after its fork; --no-uprobes has no such gap, and costs more");
	spans->has_missed_starts |= uprobes->has_missed_starts;
	spans->kernel.probes.source.has_blind_spots =
		spans->has_missed_starts || spans->kernel.probes.sets.has_blind_spots;
	spans->obstacle = uprobes->refusal ? OBSTACLE_REFUSAL : OBSTACLE_NONE;
	MAP_EACH(slot, &spans->obstacles)
		spans->obstacle = max_u64(spans->obstacle, slot->value - 1);
}

/* Chooses between uprobes and breakpoints. Trying uprobes may show that they cannot be had. */
static int settle(struct error *err, struct kernel_spans *spans)
{
	for (update_obstacles(spans); spans->obstacles.count; update_obstacles(spans)) {
		if (spans->state != STATE_UNARMED &&
		    (spans->state == STATE_BREAKPOINTS) == !!spans->obstacle)
			break;
		if (enter(err, spans, spans->obstacle ? STATE_BREAKPOINTS : STATE_COLD) < 0)
			return -1;
	}
	spans->kernel.probes.are_armed |= spans->obstacles.count > 0;
	return 0;
}

static int examine(struct error *err, struct kernel_spans *spans, uint32_t pid)
{
	AUTO(array_free) site_list sites = { 0 };
	bool has_trigger = false;

	if (recorder_list_sites(err, engine_of(spans)->recorder, pid, &sites) < 0)
		return -1;
	ARRAY_EACH(site, &sites) {
		has_trigger |= site_was_named(site);
		if (site_was_named(site) && site->runtime == RUNTIME_GO)
			kernel_source_expect_goroutines(&spans->kernel);
	}
	map_remove(&spans->obstacles, pid);
	if (!has_trigger)
		return 0;

	enum obstacle obstacle = obstacle_in(engine_of(spans), pid, &sites, spans->is_proven);

	spans->is_proven |= !obstacle && recorder_may_copy_code(engine_of(spans)->recorder, pid);
	return map_put(err, &spans->obstacles, pid, 1 + obstacle);
}

static int follow(struct error *err, struct probes *probes, const id_list *pids)
{
	struct kernel_spans *spans = spans_of(probes);

	ARRAY_EACH(pid, pids) {
		if (examine(err, spans, *pid) < 0)
			return -1;
	}
	if (settle(err, spans) < 0)
		return -1;
	ARRAY_EACH(pid, pids) {
		if (arm(err, spans, *pid) < 0)
			return -1;
	}
	return uprobes_apply(err, &spans->uprobes) < 0 ? -1 : settle(err, spans);
}

static void note_stranger(struct probes *probes, const struct sideband_record *mapping)
{
	uprobes_note_stranger(&spans_of(probes)->uprobes, mapping->mmap.inode);
}

/* ---- Reading */

static int take_record(struct error *err, void *context, struct span record)
{
	struct kernel_spans *spans = context;
	const struct span_record *ended = (const void *)record.data;
	const struct record_head *head = &ended->head;
	size_t string_count = spans->kernel.programs->settings.string_count;

	if (head->kind == RECORD_TOO_MANY_RELEASES) /* it only serves to wake us */
		return 0;
	if (head->kind == RECORD_TRACED)
		return ARRAY_PUSH(err, &spans->traced, head->pid);
	if (head->kind == RECORD_RETURN)
		return ARRAY_PUSH(err, &spans->returns, *(const struct return_record *)record.data);
	if (string_count && ARRAY_EXTEND(err, &spans->strings, spans->ended.count + 1) < 0)
		return -1;
	if (string_count)
		memcpy(&spans->strings.items[spans->ended.count], ended->strings,
		       string_count * sizeof(*ended->strings));
	return ARRAY_PUSH(
		err, &spans->ended,
		(struct ended_span){ ended->span, head->time, head->tid, .end_cpu = head->cpu });
}

static int report(struct error *err, struct probes *probes)
{
	struct kernel_spans *spans = spans_of(probes);
	struct tracker *tracker = engine_of(spans)->tracker;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	spans->ended.count = 0;
	programs_compare_clocks(spans->kernel.programs);
	if (record_ring_read(err, &spans->kernel.ring, now) < 0)
		return -1;
	for (size_t i = 0; spans->strings.count && i < spans->ended.count; i++)
		spans->ended.items[i].strings = &spans->strings.items[i];
	spans->kernel.window_records += spans->ended.count;
	return tracker_take(err, tracker, spans->ended.items, spans->ended.count) < 0
		       ? -1
		       : tracker_look(err, tracker, now);
}

/* ---- Adapting */

static int watch_new_returns(struct error *err, struct kernel_spans *spans)
{
	uint64_t since;

	ARRAY_EACH(call, &spans->returns) {
		if (spans->state == STATE_BREAKPOINTS)
			kernel_breakpoints_watch_return(&spans->breakpoints, call->site,
							call->stack[0]);
		else if (return_probes_watch(err, &spans->return_probes, call->head.pid,
					     SPAN_OF(call->stack), &since) < 0)
			return -1;
	}
	if (spans->returns.count)
		tracker_hasten(engine_of(spans)->tracker);
	spans->returns.count = 0;
	return 0;
}

/* Examines again the obstacles that can pass: a process gets older, and a debugger can leave
 * without any thread switching again. */
static int examine_again(struct error *err, struct kernel_spans *spans, bool is_due)
{
	AUTO(array_free) id_list pids = spans->traced;

	spans->traced = (id_list){ 0 };
	MAP_EACH(slot, &spans->obstacles) {
		bool may_pass =
			slot->value - 1 == OBSTACLE_YOUTH || slot->value - 1 == OBSTACLE_DEBUGGER;

		if (is_due && may_pass && ARRAY_PUSH(err, &pids, (uint32_t)slot->key) < 0)
			return -1;
	}
	return pids.count || spans->uprobes.has_changed ? follow(err, &spans->kernel.probes, &pids)
							: 0;
}

static enum probe_state state_for_rate(struct kernel_spans *spans, uint64_t rate, uint64_t now)
{
	uint64_t failed_at = spans->return_probes.failed_at;

	if (rate >= HOT_CALLS_PER_SECOND / (spans->state == STATE_COLD ? 1 : 2))
		spans->last_busy = now;
	if (spans->state < STATE_COLD || !spans->kernel.probes.sets.times_spans)
		return spans->state;
	if (now > spans->last_busy + TIME_TO_COOL)
		return STATE_COLD;
	return spans->state == STATE_COLD || (failed_at && now < failed_at + TIME_AFTER_FAILURE)
		       ? STATE_LEARNING
		       : STATE_HOT;
}

static void check_cost(struct kernel_spans *spans, const struct span_totals *gained,
		       uint64_t elapsed)
{
	const struct probe_costs *costs = &spans->costs;
	struct probe_load load = { elapsed, gained->started,
				   spans->state == STATE_BREAKPOINTS
					   ? gained->hits * costs->breakpoint
					   : gained->hits * (costs->emulated + costs->pairing) +
						     gained->stepped_hits * costs->stepped };
	char cheaper[128];

	snprintf(cheaper, sizeof(cheaper), "uprobes would cost less, but %s",
		 obstacle_describe(spans->obstacle));
	if (spans->costly_windows < COSTLY_WINDOWS && spans->obstacle != OBSTACLE_YOUTH &&
	    probe_load_is_heavy(load) && ++spans->costly_windows == COSTLY_WINDOWS)
		probe_cost_report(engine_of(spans)->target->name, load,
				  spans->obstacle ? cheaper : NULL);
}

static int end_window(struct error *err, struct kernel_spans *spans, uint64_t now)
{
	struct span_totals totals = { 0 }, *before = &spans->window_totals;
	uint64_t elapsed = now - spans->kernel.window_start;

	kernel_source_add_totals(&spans->kernel, &totals);

	struct span_totals gained = { totals.started - before->started,
				      .hits = totals.hits - before->hits,
				      totals.stepped_hits - before->stepped_hits,
				      totals.stray_hits - before->stray_hits };
	uint64_t rate = kernel_source_end_window(&spans->kernel, gained.started, now);
	enum probe_state state = state_for_rate(spans, rate, now);

	check_cost(spans, &gained, elapsed);
	if (gained.stray_hits > MOST_RETURN_STEPS * gained.started &&
	    gained.stray_hits * NS_PER_SECOND / elapsed > MOST_STRAY_HITS_PER_SECOND) {
		return_probes_withdraw_busiest(&spans->return_probes);
		forget_returns(spans);
		tracker_watch_again(engine_of(spans)->tracker);
	}
	if (state == STATE_HOT && spans->sites.lose_arguments && !spans->has_told_of_arguments) {
		ledger_lose(LOSS_ARGUMENTS, 1);
		notice("%s is called so often that its probe has moved past code that overwrites arg0 or arg1, which will be left out; --show-arg keeps an argument, at a higher cost",
		       engine_of(spans)->target->name);
	}
	spans->has_told_of_arguments |= state == STATE_HOT && spans->sites.lose_arguments;
	*before = totals;
	return state == spans->state ? 0 : enter(err, spans, state);
}

/* Between a span's two readings of the clock lie the way out of one probe and the way into another.
 * That is about the cost of the hit at its start. */
static void update_probe_cost(struct kernel_spans *spans)
{
	struct probe_costs *costs = &spans->costs;
	struct span_totals totals = { 0 };

	if (!spans->kernel.probes.sets.times_spans || spans->state == STATE_UNARMED)
		return;
	if (spans->state == STATE_BREAKPOINTS && !costs->breakpoint)
		costs->breakpoint = probe_cost_of_breakpoint(spans->kernel.probes.context.scope,
							     spans->kernel.programs->on_breakpoint)
					    ?: 1;
	if (spans->state != STATE_BREAKPOINTS && !costs->emulated)
		probe_cost_of_uprobes(spans->kernel.programs, &spans->uprobes.closer, costs);
	kernel_source_add_totals(&spans->kernel, &totals);
	spans->kernel.probes.source.probe_cost =
		spans->state == STATE_BREAKPOINTS	     ? costs->breakpoint
		: 2 * totals.stepped_starts > totals.started ? costs->stepped
							     : costs->emulated;
}

static int adapt(struct error *err, struct probes *probes)
{
	struct kernel_spans *spans = spans_of(probes);
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	bool is_due = kernel_source_window_is_over(&spans->kernel, now);

	want_release_probes(spans, now);
	if (watch_new_returns(err, spans) < 0 || (is_due && end_window(err, spans, now) < 0) ||
	    examine_again(err, spans, is_due) < 0)
		return -1;
	if (is_due || !probes->source.probe_cost)
		update_probe_cost(spans);
	kernel_source_set_alarm(&spans->kernel);
	return 0;
}

/* ---- Setting up */

static void destroy(struct probes *probes)
{
	struct kernel_spans *spans = spans_of(probes);

	kernel_source_deinit(&spans->kernel);
	breakpoint_sets_close(&probes->sets);
	uprobes_free(&spans->uprobes);
	array_free(&spans->return_probes.all);
	array_free(&spans->ended);
	array_free(&spans->strings);
	array_free(&spans->returns);
	array_free(&spans->traced);
	map_free(&spans->obstacles);
	free(spans);
}

int kernel_spans_create(struct error *err, struct probes_context context, struct programs *programs,
			struct probes **ret)
{
	static const struct probes_operations operations = { follow, note_stranger, NULL,
							     report, adapt,	    destroy };
	struct kernel_spans *spans = calloc(1, sizeof(*spans));

	if (!spans)
		return error_memory(err);
	*ret = &spans->kernel.probes;
	spans->uprobes.programs = programs;
	spans->releases.uprobes = &spans->uprobes;
	spans->sites =
		(struct site_probes){ &spans->uprobes, .settings = context.engine->settings };
	spans->return_probes =
		(struct return_probes){ &spans->uprobes,
					.processes = recorder_processes(context.engine->recorder) };
	if (kernel_source_init(err, &spans->kernel, &operations, context, programs, take_record) <
	    0)
		return -1;
	spans->kernel.probes.source.watch_return = watch_return;
	kernel_breakpoints_init(&spans->breakpoints, &spans->kernel.probes, programs);
	return 0;
}
