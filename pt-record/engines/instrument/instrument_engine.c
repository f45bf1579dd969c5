#include "pt-record/engines/instrument/instrument_engine.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "common/util/notice.h"
#include "pt-record/engines/instrument/budget.h"
#include "pt-record/engines/instrument/hook_spans.h"
#include "pt-record/engines/instrument/ring_copies.h"
#include "pt-record/engines/instrument/spare_cpus.h"
#include "pt-record/system/alarm.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/proc.h"

/* The rings are polled, because the target makes no system call to wake us. */
#define POLL_INTERVAL (8 * NS_PER_MS)
#define HASTY_POLL_INTERVAL NS_PER_MS
#define CHECK_INTERVAL (100 * NS_PER_MS)
/* The longest time from the mapping of the runtime library to a module's constructor, and the
 * longest that a fork takes. */
#define LONGEST_LOADING NS_PER_SECOND

#define SAMPLE_WINDOW NS_PER_SECOND
#define LARGEST_DEFAULT_RING (16 * MIB)
#define BUDGETED_BYTES_PER_US 100 /* the most that a thread writes at the default --overhead */
/* Samples only refine what the hooks show. In a virtual machine, a thousand a second would take a
 * third of the default --overhead. */
#define SAMPLE_RATE 250

#define BUILD_ADVICE "build it with $(pkg-config --cflags --libs pt-tools-gcc), or pt-tools-clang"

struct loading_process {
	uint64_t last_try;
	uint32_t pid;
};

struct instrument_engine {
	struct monitor monitor;
	struct tsc_clock clock;
	struct tenants tenants;
	struct hook_spans spans;
	struct budget budget;
	struct spare_cpus cpus;
	struct alarm alarm;
	ARRAY(struct loading_process) loading;
	char variable[64];
	uint64_t next_poll, next_check, last_snapshot_time, end_time;
	uint64_t dropped; /* records dropped by the rings that have been freed */
};

static struct instrument_engine *engine_of(const void *monitor)
{
	return (struct instrument_engine *)monitor;
}

/* ---- Following the target */

/* Lists the processes that we must arm. A program asks by itself only if it inherited the arena and
 * may attach it. A child is armed already only if its parent's hooks were on. */
static int note_record(struct error *err, struct monitor *monitor,
		       const struct sideband_record *record)
{
	struct instrument_engine *engine = engine_of(monitor);
	struct loading_process process = { .pid = record->pid };

	if (!record->time || !monitor->follows_new_threads || monitor->lacks_events)
		return 0;
	if (sideband_is_exec(record))
		tenants_note_exec(&engine->tenants, record->pid, record->time);
	if (record->type == PERF_RECORD_FORK && record->pid != record->parent.pid &&
	    scope_follows(&monitor->scope, record->parent.pid) &&
	    !tenants_had_armed(&engine->tenants, record->parent.pid,
			       record->time - LONGEST_LOADING))
		return ARRAY_PUSH(err, &engine->loading, process);
	if (!sideband_maps_code(record) || !scope_follows(&monitor->scope, record->pid) ||
	    !starts_with(path_last_part(record->mmap.path), "libpt-tools.so"))
		return 0;
	process.last_try = clock_ns(CLOCK_MONOTONIC) + LONGEST_LOADING;
	return ARRAY_PUSH(err, &engine->loading, process);
}

static int add_loaded(struct error *err, struct instrument_engine *engine, uint64_t now)
{
	for (size_t i = engine->loading.count; i-- > 0;) {
		struct loading_process process = engine->loading.items[i];
		int is_done = tenants_try_to_add(err, &engine->tenants, process.pid);

		if (is_done < 0)
			return -1;
		if (is_done || now > process.last_try || kill((pid_t)process.pid, 0) < 0)
			ARRAY_REMOVE(&engine->loading, i, 1);
	}
	return 0;
}

/* The ring of a thread that has gone stays for snapshots until its room is needed. */
static void free_rings(struct instrument_engine *engine, struct arena *arena, uint64_t now)
{
	const struct hook_header *header = arena->shared.header;
	bool is_crowded = arena_is_crowded(arena);

	if (!is_crowded && now < engine->next_check)
		return;
	ARENA_EACH_RING(ring, arena)
	{
		const struct hook_ring *shared = arena_shared_ring(arena, ring);

		if (!ring->exit_time &&
		    (!ring->is_verified || tgkill((pid_t)ring->pid, (pid_t)ring->tid, 0) < 0))
			ring->exit_time = now;
		if (!ring->exit_time || ring->exit_time == now || !is_crowded ||
		    SHARED_GET(header->hits) != arena->hits_seen ||
		    (engine->tenants.rules.keeps_all && ring->drained < SHARED_GET(shared->head)))
			continue;
		if (ring->is_recorded)
			hook_spans_retire(&engine->spans, shared);
		engine->dropped += shared->counts.dropped;
		ledger_lose(LOSS_EXITED_THREADS,
			    !engine->tenants.rules.keeps_all && ring->is_recorded);
		arena_free_ring(arena, ring);
		is_crowded = arena_is_crowded(arena);
	}
}

static int poll_rings(struct error *err, struct instrument_engine *engine, uint64_t now)
{
	spare_cpus_follow(&engine->cpus, &engine->tenants, now);
	if (tsc_clock_steer(err, &engine->clock) < 0 || add_loaded(err, engine, now) < 0 ||
	    hook_spans_report(err, &engine->spans) < 0)
		return -1;
	/* Again, now that new rings have been taken up. */
	spare_cpus_follow(&engine->cpus, &engine->tenants, now);

	int is_over = recorder_is_done(engine->monitor.context.recorder)
			      ? 0
			      : budget_enforce(err, &engine->budget);

	if (is_over < 0)
		return -1;
	ARRAY_EACH(arena, &engine->tenants.arenas)
		free_rings(engine, *arena, now);
	engine->next_poll = now + (is_over || engine->tenants.rules.keeps_all ? HASTY_POLL_INTERVAL
									      : POLL_INTERVAL);
	if (now < engine->next_check)
		return 0;
	engine->next_check = now + CHECK_INTERVAL;
	return tenants_check(err, &engine->tenants);
}

/* The target's last reports are read before its end is acted on. */
static int service(struct error *err, struct engine *base, bool tick)
{
	struct instrument_engine *engine = engine_of(base);

	if (!tenants_beat(&engine->tenants) && !base->has_failed) {
		base->has_failed = true;
		ledger_lose(LOSS_UNTRACED, 1);
		error_format(
			&base->failure, EXIT_FAILED, 0,
			"pt-record did not run for %d seconds, so the target took it for dead and switched its hooks off; record again",
			LAPSE_SECONDS);
	}
	if (poll_rings(err, engine, clock_ns(CLOCK_MONOTONIC)) < 0 ||
	    monitor_service(err, base, tick) < 0)
		return -1;

	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	alarm_ring_within(&engine->alarm, engine->next_poll - min_u64(now, engine->next_poll));
	return 0;
}

static void describe_ending(struct engine *base, struct capture_trigger *ending)
{
	if (base->has_failed)
		*ending = (struct capture_trigger){ .cause = TRIGGER_REQUEST };
	monitor_describe_ending(base, ending);
}

/* ---- Rings */

static int copy_rings(struct error *err, struct engine *base, struct snapshot *snapshot)
{
	struct instrument_engine *engine = engine_of(base);

	snapshot->time = engine->last_snapshot_time =
		max_u64(engine->spans.reporting ?: monitor_now(&engine->monitor),
			max_u64(engine->last_snapshot_time, snapshot->hit.trigger.time));
	if ((!engine->spans.reporting && tenants_follow(err, &engine->tenants) < 0) ||
	    ring_copies_snapshot(err, &engine->tenants, snapshot) < 0 ||
	    monitor_complete_snapshot(err, &engine->monitor, snapshot) < 0)
		return -1;
	if (snapshot->hit.trigger.cause == TRIGGER_HIT)
		recorder_cover_hits(engine->monitor.context.recorder, snapshot->time);
	return 0;
}

static int drain(struct error *err, struct engine *base, bool tick, bool is_last)
{
	struct instrument_engine *engine = engine_of(base);

	if (ring_copies_drain(err, &engine->tenants, is_last ? engine->end_time : 0) < 0)
		return -1;
	return monitor_drain(err, base, tick, is_last);
}

static int stop(struct error *err, struct engine *base)
{
	struct instrument_engine *engine = engine_of(base);

	engine->end_time = monitor_now(&engine->monitor);
	if (tenants_follow(err, &engine->tenants) < 0)
		return -1;
	tenants_disarm(&engine->tenants);
	return monitor_stop(err, base);
}

static void report_losses(struct engine *base)
{
	struct instrument_engine *engine = engine_of(base);
	uint64_t dropped = engine->dropped, without_ring = 0, off = engine->budget.switched_off;

	monitor_report_losses(base);
	ARRAY_EACH(arena, &engine->tenants.arenas) {
		without_ring += (*arena)->shared.header->threads_without_ring;
		ARENA_EACH_RING(ring, *arena)
		dropped += arena_shared_ring(*arena, ring)->counts.dropped;
	}
	ledger_lose(LOSS_UNTRACED, without_ring + !engine->tenants.had_any);
	if (!engine->tenants.had_any)
		notice("no call was recorded, because no code that ran has hooks; " BUILD_ADVICE);
	if (without_ring)
		notice("the calls of %" PRIu64
		       " threads were not recorded, because every ring was in use; attach once the program has its threads",
		       without_ring);
	if (dropped && engine->tenants.rules.keeps_all) {
		ledger_lose(LOSS_TRACE, 1);
		notice("%" PRIu64
		       " entries and exits were lost when a ring ran full; raise --snapshot-size, lower --overhead, or write to a faster disk or reader",
		       dropped);
	}
	if (off)
		notice("%" PRIu64
		       " hot function%s switched off to fit --overhead; pt-record info lists %s",
		       off, off == 1 ? " was" : "s were", off == 1 ? "it" : "them");
}

static void destroy(struct engine *base)
{
	struct instrument_engine *engine = engine_of(base);

	hook_spans_free(&engine->spans);
	tenants_free(&engine->tenants);
	spare_cpus_restore(&engine->cpus);
	budget_free(&engine->budget);
	monitor_free(&engine->monitor);
	close_fd(&engine->alarm.fd);
	array_free(&engine->clock.segments);
	array_free(&engine->loading);
	free(engine);
}

/* ---- Setting up */

static int start(struct error *err, struct engine *base)
{
	struct instrument_engine *engine = engine_of(base);
	const struct engine_context *context = &engine->monitor.context;

	ARRAY_EACH(pid, context->pids) {
		if (!context->settings->command.count &&
		    tenants_prepare(err, &engine->tenants, *pid) < 0)
			return -1;
	}
	tsc_clock_restart(&engine->clock);
	spare_cpus_init(&engine->cpus);
	tenants_beat(&engine->tenants);
	if (monitor_start(err, base) < 0)
		return -1;
	ARRAY_EACH(pid, context->pids) {
		if (!context->settings->command.count &&
		    (pid == context->pids->items ? tenants_add : tenants_try_to_add)(
			    err, &engine->tenants, *pid) < 0)
			return -1;
	}
	alarm_ring_within(&engine->alarm, 0);
	return 0;
}

static bool has_hooks(const struct program_files *files)
{
	ARRAY_EACH(file, &files->files) {
		if (file_has_hooks(file->file))
			return true;
	}
	return false;
}

int instrument_engine_check(struct error *err)
{
	struct short_text clocks = kernel_setting_text(
		"/sys/devices/system/clocksource/clocksource0/available_clocksource");

	if (*clocks.text && !strstr(clocks.text, "tsc"))
		return error_set(
			err,
			"the kernel has found this machine's TSC unstable, so the hooks' times would be wrong; use --engine sample");
	return patcher_check_kernel(err);
}

static int check_access(struct error *err, const struct engine_context *context)
{
	struct patcher patcher;

	if (instrument_engine_check(err) < 0)
		return -1;
	if (!context->pids->count)
		return 0;

	int result = patcher_open(err, &patcher, context->pids->items[0], 0);

	patcher_close(&patcher);
	return result;
}

/* Refuses a process with a seccomp filter: what the filter allows cannot be read without stopping
 * the process. */
static int check_filters(struct error *err, const id_list *pids)
{
	ARRAY_EACH(pid, pids) {
		if (proc_seccomp_filters(*pid) > proc_seccomp_filters((uint32_t)getpid()))
			return error_set(
				err,
				"process %u has a seccomp filter, which might kill it for their system calls; if it allows shmat, shmctl, shmdt, madvise, mprotect, getpid, gettid and futex, give --engine instrument",
				*pid);
	}
	return 0;
}

bool instrument_engine_fits(const struct engine_context *context)
{
	struct error refusal;

	if (!has_hooks(context->files))
		return false;
	if (check_access(&refusal, context) == 0 && check_filters(&refusal, context->pids) == 0)
		return true;
	notice("the program has hooks, but they are not used: %s", refusal.message);
	return false;
}

static int check_settings(struct error *err, const struct engine_context *context)
{
	const char *option = settings_trace_option(context->settings);

	if (option)
		return error_usage(
			err, "%s needs Intel PT hardware; the instrument engine does not have it",
			option);
	if (check_access(err, context) < 0)
		return -1;
	/* A command may be a script that starts the program. */
	if (context->pids->count && !has_hooks(context->files))
		return error_set(err, "%s has no hooks; " BUILD_ADVICE ", or use --engine sample",
				 context->files->program);
	return 0;
}

static uint64_t ring_size_for(const struct settings *settings)
{
	uint64_t size = settings->full_execution ? 2 * DEFAULT_RING_SIZE : DEFAULT_RING_SIZE;
	uint64_t span = settings_time_calls(settings) ? settings_threshold(settings) : 0;

	while (size < LARGEST_DEFAULT_RING && size / BUDGETED_BYTES_PER_US / 4 < span / 1000)
		size *= 2;
	return settings->ring_size ?: size;
}

static void describe(struct instrument_engine *engine)
{
	struct monitor *monitor = &engine->monitor;
	const struct settings *settings = monitor->context.settings;
	struct capture_info *info = monitor->context.info;
	bool has_default_rate = !settings->sample_rate && settings->resolution == RESOLUTION_NORMAL;

	monitor_use_monotonic_clock(monitor);
	monitor->engine.sample_window = SAMPLE_WINDOW;
	info->engine = "instrument";
	info->has_hooks = true;
	if (!monitor->lacks_events)
		info->sample_period =
			NS_PER_SECOND /
			(has_default_rate ? SAMPLE_RATE : settings_sample_rate(settings));
	if (monitor->context.rings_overwrite)
		info->ring_size = engine->tenants.ring_size;
	engine->tenants.rules.keeps_all = settings->full_execution;
	engine->tenants.rules.may_wait =
		settings->full_execution && settings->command.count && !settings->overhead;
}

/* Probes in the kernel can time any trigger, but each hit costs microseconds. */
static int choose_timing(struct error *err, struct instrument_engine *engine)
{
	const struct engine_context *context = &engine->monitor.context;
	bool lacks_probes = engine->monitor.lacks_events;
	int worst = hook_spans_suit(context->settings, context->target, !has_hooks(context->files))
			    ? TRIGGER_FITS
			    : TRIGGER_HAS_NO_HOOK;

	ARRAY_EACH(file, &context->files->files) {
		struct hooked_file *hooked;
		int fit = tenants_read_file(err, &engine->tenants, file->file, file->fd, &hooked);

		if (fit < 0)
			return -1;
		worst = fit > worst ? fit : worst;
	}
	engine->tenants.times_trigger = engine->monitor.has_own_spans =
		worst == TRIGGER_FITS || (worst == TRIGGER_LEAVES_HOOKS && lacks_probes);
	if (!context->tracker || engine->tenants.times_trigger)
		return 0;
	if (lacks_probes)
		return error_set(
			err,
			"without perf events, the trigger must be a function that has hooks, with no --key and no string to show: %s",
			engine->monitor.refusal.message);
	if (worst == TRIGGER_LEAVES_HOOKS)
		notice("%s ends by a tail call into code that has no hooks, so breakpoints time it, at microseconds a call; to avoid that, compile it with -fno-optimize-sibling-calls",
		       context->target->name);
	else if (context->target && settings_time_calls(context->settings))
		notice("breakpoints time this trigger, at microseconds a hit; the hooks time only functions that have them and are loaded at the start, with no --key and no string to show");
	return 0;
}

static int share_arena(struct error *err, struct instrument_engine *engine)
{
	struct arena *arena;

	if (!engine->monitor.context.settings->command.count)
		return 0;
	if (tenants_share_arena(err, &engine->tenants, &arena) < 0)
		return -1;
	snprintf(engine->variable, sizeof(engine->variable), HOOKS_VARIABLE "=%" PRIu64,
		 arena->session);
	engine->monitor.variable = engine->variable;
	return 0;
}

int instrument_engine_create(struct error *err, const struct engine_context *context,
			     struct engine **ret)
{
	static const struct engine_operations operations = {
		.start = start,
		.service = service,
		.describe_ending = describe_ending,
		.copy_rings = copy_rings,
		.drain = drain,
		.save_code = monitor_save_code_now,
		.stop = stop,
		.report_losses = report_losses,
		.has_survivors = monitor_has_survivors,
		.destroy = destroy,
	};
	static const struct monitor_hooks hooks = { .note_record = note_record };

	if (check_settings(err, context) < 0)
		return -1;

	struct instrument_engine *engine = calloc(1, sizeof(*engine));

	if (!engine)
		return error_memory(err);

	struct monitor *monitor = &engine->monitor;

	monitor->engine.operations = &operations;
	engine->alarm.fd = -1;
	engine->tenants = (struct tenants){ monitor, &engine->clock,
					    .ring_size = ring_size_for(context->settings) };
	*ret = &monitor->engine;
	if (monitor_init(err, monitor, context, &hooks) < 0 ||
	    tsc_clock_init(err, &engine->clock) < 0)
		return -1;
	monitor_make_events_optional(monitor);
	describe(engine);
	budget_init(&engine->budget, &engine->tenants, context->settings->overhead);
	if (choose_timing(err, engine) < 0 ||
	    hook_spans_init(err, &engine->spans, &engine->tenants) < 0 ||
	    share_arena(err, engine) < 0 || monitor_prepare_target(err, monitor) < 0 ||
	    monitor_open_events(err, monitor) < 0 || alarm_open(err, &engine->alarm) < 0 ||
	    scope_wait_on(err, &monitor->scope, engine->alarm.fd) < 0)
		return -1;
	monitor_tell_limits(monitor);
	return 0;
}
