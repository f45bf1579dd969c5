#include "pt-record/perf/monitor.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "common/util/notice.h"
#include "pt-record/perf/cpu_wide.h"
#include "pt-record/perf/kernel_symbols.h"
#include "pt-record/perf/reach.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/hold.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/proc.h"

/* ---- Setting up */

int monitor_init(struct error *err, struct monitor *monitor, const struct engine_context *context,
		 const struct monitor_hooks *hooks)
{
	monitor->context = *context;
	monitor->hooks = hooks;
	monitor->crashes = CRASHES_UNOPENED;
	monitor->memory_code.is_needed_soon = !context->rings_overwrite;
	if (scope_init(err, &monitor->scope, context->settings, context->pids) < 0)
		return -1;
	context->info->is_cpu_wide = monitor->scope.records_everyone;
	monitor->engine.poll_fd = monitor->scope.poll_fd;
	monitor->engine.cpu_count = monitor->scope.cpus.count;
	return 0;
}

int monitor_prepare_target(struct error *err, struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	const string_list *command = &context->settings->command;

	monitor->scope.starts_at_exec = command->count && !monitor->scope.is_cpu_wide;
	if (command->count &&
	    (child_fork(err, context->child, context->settings, command->items, NULL, -1) < 0 ||
	     ARRAY_PUSH(err, context->pids, (uint32_t)context->child->pid) < 0))
		return -1;
	ARRAY_EACH(pid, context->pids) {
		if (monitor->scope.is_cpu_wide &&
		    followed_add(err, &monitor->scope.followed, *pid, command->count) < 0)
			return -1;
	}
	raise_descriptor_limit(); /* after the fork, so that the command does not get it */
	return crashes_init(err, &monitor->crashes, &monitor->scope);
}

static bool takes_samples(const struct monitor *monitor)
{
	return monitor->context.info->sample_period;
}

static bool is_selected(const struct settings *settings, struct thread_id thread)
{
	return !settings->single_thread || !settings->pids.count ||
	       id_list_has(&settings->pids, thread.tid);
}

/* Returns 1, 0 if the thread has exited, or -1. */
static int add_engine_events(struct error *err, struct monitor *monitor, struct thread_id thread,
			     bool late)
{
	int added = monitor->hooks->add_thread
			    ? monitor->hooks->add_thread(err, monitor, thread, late)
			    : 1;

	return added > 0 && takes_samples(monitor)
		       ? sampler_add_thread(err, &monitor->sampler, thread.tid, late)
		       : added;
}

static int list_thread(struct error *err, void *context, struct thread_id thread, bool late)
{
	struct monitor *monitor = context;

	(void)late;
	if (scheduler_events_add_thread(err, &monitor->scheduler, thread) < 0)
		return -1;
	return ARRAY_PUSH(err, &monitor->threads, thread);
}

/* Sideband comes first, so that a thread that inherits the engine's events inherits that too. */
static int add_thread(struct error *err, void *context, struct thread_id thread, bool late)
{
	struct monitor *monitor = context;

	if (sideband_events_add_thread(err, &monitor->sideband, thread.tid) < 0 ||
	    crashes_add_thread(err, &monitor->crashes, &monitor->sideband, thread.tid) < 0)
		return -1;

	int added = is_selected(monitor->context.settings, thread)
			    ? add_engine_events(err, monitor, thread, late)
			    : 0;

	return added <= 0 ? added : list_thread(err, monitor, thread, late);
}

static int add_cpus(struct error *err, struct monitor *monitor)
{
	if (sideband_events_add_cpus(err, &monitor->sideband) < 0 ||
	    crashes_add_thread(err, &monitor->crashes, &monitor->sideband, TARGET_THREADS) < 0)
		return -1;
	return add_engine_events(err, monitor, (struct thread_id){ 0, TRACED_THREADS }, false);
}

/* At least so many are opened for each thread on each CPU. */
static size_t events_for_each_thread(const struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	size_t count = 2 + (monitor->crashes.tracepoint >= 0);

	if (context->settings->single_thread)
		return count;
	count += (context->info->pt_config && context->info->per_cpu) + takes_samples(monitor);
	if (context->target && settings_time_calls(context->settings))
		return count + BREAKPOINT_SLOTS;
	return count + (context->target && monitor->follows_new_threads);
}

/* Wake-ups are of no use without a clock to place them by. */
static int open_scheduler_events(struct error *err, struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	int opened = context->settings->no_wakeups || !context->pids->count ||
				     !scope_now(&monitor->scope)
			     ? 0
			     : scheduler_events_init(err, &monitor->scheduler, context->recorder,
						     &monitor->scope);

	context->info->has_wakeups = opened > 0;
	return opened < 0 ? -1 : 0;
}

static int read_sideband(struct error *err, void *monitor)
{
	return monitor_read_sideband(err, monitor);
}

int monitor_open_events(struct error *err, struct monitor *monitor)
{
	const id_list *pids = monitor->context.pids;

	monitor->breakpoints.hooks =
		(struct breakpoint_hooks){ monitor, monitor->hooks->trace_to_pause, read_sideband };
	monitor->breakpoints.only_threads = monitor->follows_new_threads ? NULL : &monitor->threads;
	if (reach_check_descriptors(err, &monitor->scope, pids, events_for_each_thread(monitor)) <
		    0 ||
	    sideband_events_init(err, &monitor->sideband, &monitor->scope) < 0 ||
	    (monitor->context.target &&
	     trigger_hits_init(err, &monitor->hits, &monitor->context, &monitor->breakpoints,
			       &monitor->scope) < 0))
		return -1;
	if (open_scheduler_events(err, monitor) < 0)
		return -1;
	if (takes_samples(monitor) &&
	    sampler_init(err, &monitor->sampler, &monitor->context, &monitor->scope,
			 monitor->breakpoints.only_threads) < 0)
		return -1;
	/* This takes long enough for the rings to fill, so it comes before the threads' events. */
	if (monitor->sampler.sees_kernel || monitor->context.info->has_wakeups)
		kernel_symbols_read(&monitor->kallsyms);
	if (wake_causes_load(err, &monitor->scheduler.tracker.causes,
			     buffer_span(&monitor->kallsyms)) < 0)
		return -1;
	if (monitor->scope.is_cpu_wide && add_cpus(err, monitor) < 0)
		return -1;
	if (monitor->scope.is_cpu_wide && !monitor->context.settings->pids.count)
		return 0;
	ARRAY_EACH(pid, pids) {
		if (threads_visit(err, *pid, monitor->scope.is_cpu_wide ? list_thread : add_thread,
				  monitor) < 0)
			return -1;
	}
	return monitor->threads.count ? 0 : error_set(err, "process %u has ended", pids->items[0]);
}

void monitor_close_events(struct monitor *monitor)
{
	sampler_free(&monitor->sampler);
	scheduler_events_free(&monitor->scheduler);
	trigger_hits_free(&monitor->hits);
	buffer_free(&monitor->kallsyms);
	sideband_events_free(&monitor->sideband);
	array_free(&monitor->threads);
}

void monitor_free(struct monitor *monitor)
{
	monitor_close_events(monitor);
	crashes_free(&monitor->crashes);
	memory_code_free(&monitor->memory_code);
	scope_free(&monitor->scope);
}

/* ---- Sideband */

static int handle_mapping(struct error *err, struct monitor *monitor,
			  const struct sideband_record *record)
{
	struct mapped_code code;
	int result = (scope_follows(&monitor->scope, record->pid) ? recorder_mapping
								  : recorder_others_mapping)(
		err, monitor->context.recorder, record, &code);
	AUTO(array_free) offset_list addresses = code.trigger_addresses;

	if (result < 0 || memory_code_note(err, &monitor->memory_code, record, code.needs_copy) < 0)
		return -1;
	if (!addresses.count)
		breakpoint_events_disarm(&monitor->breakpoints, record->pid, record->mmap.start,
					 record->mmap.size);
	ARRAY_EACH(address, &addresses) {
		if (breakpoint_events_arm(err, &monitor->breakpoints, record->pid, *address) < 0)
			return -1;
	}
	return 0;
}

static int handle_new_process(struct error *err, struct monitor *monitor,
			      const struct sideband_record *record)
{
	breakpoint_events_forget_process(&monitor->breakpoints, record->pid);
	if (!monitor->follows_new_threads || !scope_follows(&monitor->scope, record->pid))
		return 0;
	if (breakpoint_events_arm_child(err, &monitor->breakpoints, record) < 0)
		return -1;
	return crashes_add_child(err, &monitor->crashes, record->pid);
}

static int handle_record(struct error *err, struct monitor *monitor,
			 const struct sideband_record *record)
{
	bool is_exec =
		record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC);
	bool is_followed = scope_follows(&monitor->scope, record->pid);

	if (monitor->hooks->note_record && monitor->hooks->note_record(err, monitor, record) < 0)
		return -1;
	if (record->type == PERF_RECORD_AUX)
		return 0; /* a loss is stored with the trace */
	if (record->type == PERF_RECORD_SAMPLE)
		return crashes_read_sample(err, &monitor->crashes, monitor->context.recorder,
					   record->raw);
	if (sideband_maps_code(record))
		return handle_mapping(err, monitor, record);
	if (record->type == PERF_RECORD_LOST)
		monitor->reported_losses += record->lost_count;
	/* The recorder needs the mappings of a process to keep its samples. */
	if ((is_exec || record->type == PERF_RECORD_EXIT) && takes_samples(monitor) &&
	    sampler_forget_thread(err, &monitor->sampler, record->tid, record->time) < 0)
		return -1;
	if (is_exec)
		breakpoint_events_forget_process(&monitor->breakpoints, record->pid);
	if (record->type == PERF_RECORD_FORK && record->pid == record->tid &&
	    handle_new_process(err, monitor, record) < 0)
		return -1;
	if (is_followed &&
	    (is_exec || (record->type == PERF_RECORD_FORK && monitor->follows_new_threads)) &&
	    scheduler_events_add_thread(err, &monitor->scheduler,
					(struct thread_id){ record->pid, record->tid }) < 0)
		return -1;
	if (record->type == PERF_RECORD_EXIT && is_followed) {
		if (scheduler_events_forget_thread(err, &monitor->scheduler, record->tid,
						   record->time) < 0)
			return -1;
		monitor->last_exit_time = record->time;
		monitor->has_new_exits = true;
	}
	if (memory_code_note(err, &monitor->memory_code, record, false) < 0)
		return -1;
	return recorder_sideband(err, monitor->context.recorder, record);
}

static int handle_records(struct error *err, struct monitor *monitor,
			  const struct record_list *records)
{
	ARRAY_EACH(listed, &records->records) {
		struct sideband_record record = record_list_get(records, listed);
		int admitted = cpu_wide_admit(err, &monitor->scope, &record);

		monitor->last_record_time = max_u64(monitor->last_record_time, record.time);
		if (admitted < 0 || (admitted && handle_record(err, monitor, &record) < 0))
			return -1;
	}
	return 0;
}

int monitor_read_sideband(struct error *err, struct monitor *monitor)
{
	if (merger_collect(err, &monitor->sideband.merger) < 0)
		return -1;
	return handle_records(err, monitor, &monitor->sideband.merger.ready);
}

/* The kernel reports a loss only with the next record that fits, and there may be none. */
int monitor_read_last_sideband(struct error *err, struct monitor *monitor)
{
	uint64_t lost = sideband_events_lost_records(&monitor->sideband);

	if (monitor_read_sideband(err, monitor) < 0)
		return -1;
	if (lost <= monitor->reported_losses)
		return 0;

	struct sideband_record record = { .type = PERF_RECORD_LOST,
					  .pid = UNKNOWN_ID,
					  .tid = UNKNOWN_ID,
					  .cpu = UNKNOWN_ID,
					  .time = monitor->last_record_time,
					  .lost_count = lost - monitor->reported_losses };

	monitor->reported_losses = lost;
	return recorder_sideband(err, monitor->context.recorder, &record);
}

/* ---- Samples */

static int confirm_blocked_stacks(struct error *err, struct monitor *monitor)
{
	struct blocked_stacks *stacks = &monitor->sampler.blocked;

	if (!stacks->unconfirmed.size)
		return 0;
	return monitor_read_sideband(err, monitor) < 0 ? -1 : blocked_stacks_confirm(err, stacks);
}

/* All sideband from before `until` must have been handled. */
static int read_samples_until(struct error *err, struct monitor *monitor, uint64_t until)
{
	if (scheduler_events_follow(err, &monitor->scheduler) < 0 ||
	    scheduler_events_read(err, &monitor->scheduler, until) < 0)
		return -1;
	if (!takes_samples(monitor))
		return 0;
	if (sampler_read(err, &monitor->sampler, until) < 0 ||
	    sampler_look_at_waits(err, &monitor->sampler) < 0)
		return -1;
	return confirm_blocked_stacks(err, monitor);
}

int monitor_read_samples(struct error *err, struct monitor *monitor)
{
	uint64_t began = monitor_now(monitor);

	return monitor_read_sideband(err, monitor) < 0 ? -1
						       : read_samples_until(err, monitor, began);
}

static int start_sampling_attached(struct error *err, struct monitor *monitor)
{
	if (sampler_control(err, &monitor->sampler, PERF_EVENT_IOC_ENABLE) < 0)
		return -1;
	if (monitor_read_sideband(err, monitor) < 0)
		return -1;
	ARRAY_EACH(thread, &monitor->threads)
		blocked_stacks_read_idle(&monitor->sampler.blocked, *thread);
	return confirm_blocked_stacks(err, monitor);
}

/* ---- Running */

static int handle_crashes(struct error *err, struct monitor *monitor)
{
	for (struct capture_trigger crash; crashes_next(&monitor->crashes, &crash);) {
		crash.time = crash.time ?: monitor->last_exit_time;
		if (id_list_has(monitor->context.pids, crash.pid))
			monitor->engine.crash = crash;
		else if (monitor->follows_new_threads &&
			 scope_follows(&monitor->scope, crash.pid) &&
			 recorder_child_crashed(err, monitor->context.recorder, crash) < 0)
			return -1;
	}
	return 0;
}

int monitor_save_code(struct error *err, struct monitor *monitor, bool is_urgent)
{
	struct recorder *recorder = monitor->context.recorder;

	if ((is_urgent || memory_code_is_rested(&monitor->memory_code)) &&
	    memory_code_scan(err, &monitor->memory_code, recorder, monitor_now(monitor)) < 0)
		return -1;
	if (recorder_read_jit_names(err, recorder, monitor_now(monitor)) < 0)
		return -1;
	return trigger_hits_follow_jit(err, &monitor->hits);
}

int monitor_save_code_now(struct error *err, struct engine *engine)
{
	return monitor_save_code(err, monitor_of(engine), true);
}

static void check_affinity(struct monitor *monitor)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	if (now < monitor->next_affinity_check)
		return;
	monitor->next_affinity_check = now + NS_PER_SECOND / 2;
	reach_check_affinity(&monitor->scope, monitor->context.pids);
}

int monitor_service(struct error *err, struct engine *engine, bool tick)
{
	struct monitor *monitor = monitor_of(engine);
	uint64_t began = monitor_now(monitor);

	scope_clear_wakeups(&monitor->scope);
	/* Hits come first: the rings are being overwritten. */
	if (trigger_hits_service(err, &monitor->hits) < 0 ||
	    monitor_read_sideband(err, monitor) < 0 || handle_crashes(err, monitor) < 0)
		return -1;
	monitor->serviced_until = began;
	if (tick)
		check_affinity(monitor);
	if (tick && monitor->has_new_exits) {
		monitor->has_new_exits = false;
		trigger_hits_collect_garbage(&monitor->hits);
	}
	/* Generated code changes without notice, and a waker's name goes when it exits. For all
	 * else, the rings wake us. */
	engine->needs_ticks = monitor->memory_code.has_any || monitor->context.info->has_wakeups;
	/* An engine that drains its rings reads samples and saves code as it does so. */
	if (!monitor->context.rings_overwrite)
		return 0;
	/* A hot trigger wakes us far more often than the rings of samples need reading. */
	if ((began >= monitor->sampler.next_look || monitor->scheduler.has_new_threads) &&
	    read_samples_until(err, monitor, began) < 0)
		return -1;
	return tick || monitor->memory_code.has_new_mappings
		       ? monitor_save_code(err, monitor, false)
		       : 0;
}

int monitor_complete_snapshot(struct error *err, struct monitor *monitor,
			      const struct snapshot *snapshot)
{
	uint64_t began = monitor_now(monitor);

	if (snapshot->hit.trigger.cause == TRIGGER_HIT)
		monitor->hits.last_snapshot_end = began;
	if ((snapshot->is_last ? monitor_read_last_sideband : monitor_read_sideband)(err, monitor) <
		    0 ||
	    read_samples_until(err, monitor, began) < 0)
		return -1;
	return monitor_save_code(err, monitor, true);
}

void monitor_report_losses(struct engine *engine)
{
	struct monitor *monitor = monitor_of(engine);
	/* Hits after the last snapshot are no loss. */
	uint64_t lost = recorder_is_done(monitor->context.recorder)
				? monitor->breakpoints.reported_losses
				: breakpoint_events_lost_hits(&monitor->breakpoints);

	reach_check_affinity(&monitor->scope, monitor->context.pids);
	sampler_report_losses(&monitor->sampler);
	scheduler_events_report_losses(&monitor->scheduler);
	if (lost)
		notice("%" PRIu64
		       " breakpoint hits came faster than they could be read, and were lost",
		       lost);
}

void monitor_describe_ending(struct engine *engine, struct capture_trigger *ending)
{
	const struct monitor *monitor = monitor_of(engine);
	bool has_ended = ending->cause == TRIGGER_EXIT || ending->cause == TRIGGER_CRASH;

	ending->time = has_ended && monitor->last_exit_time ? monitor->last_exit_time
							    : monitor_now(monitor);
}

static int is_armed(struct error *err, void *context)
{
	struct monitor *monitor = context;

	if (monitor_read_sideband(err, monitor) < 0)
		return -1;
	return (monitor->breakpoints.any_armed &&
		recorder_enable_probes(monitor->context.recorder)) ||
	       !monitor->context.target->found_at_start;
}

static int start_command(struct error *err, struct monitor *monitor)
{
	struct child *child = monitor->context.child;

	if ((monitor->context.target ? hold_child(err, child, is_armed, monitor)
				     : child_release(err, child)) < 0)
		return -1;
	return child_await_exec(err, child, monitor->context.settings->command.items[0]);
}

/* The sideband events are on already, so a mapping that is made meanwhile is not missed. */
static int start_attached(struct error *err, struct monitor *monitor)
{
	AUTO(record_list_free) struct record_list records = { 0 };

	ARRAY_EACH(pid, monitor->context.pids) {
		if (proc_describe(err, *pid, &records) < 0)
			return -1;
	}
	if (monitor->scope.records_everyone &&
	    cpu_wide_describe_others(err, monitor->context.pids, &records) < 0)
		return -1;
	if (handle_records(err, monitor, &records) < 0 ||
	    monitor_save_code(err, monitor, true) < 0 ||
	    stoppers_enable(err, &monitor->breakpoints.stoppers) < 0 ||
	    (monitor->scope.is_cpu_wide &&
	     sideband_events_enable_switches(err, &monitor->sideband) < 0))
		return -1;
	if (monitor->hooks->enable && monitor->hooks->enable(err, monitor) < 0)
		return -1;
	return takes_samples(monitor) ? start_sampling_attached(err, monitor) : 0;
}

static int save_kernel_symbols(struct error *err, struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	AUTO(buffer_free) struct buffer kallsyms = monitor->kallsyms;
	/* An engine that traces the kernel stores its symbols with its code. */
	bool names_samples = monitor->sampler.sees_kernel &&
			     !(context->info->pt_config && context->settings->traces_kernel);

	monitor->kallsyms = (struct buffer){ 0 };
	return names_samples
		       ? recorder_kernel_symbols(err, context->recorder, buffer_span(&kallsyms))
		       : 0;
}

int monitor_start(struct error *err, struct engine *engine)
{
	struct monitor *monitor = monitor_of(engine);

	if (save_kernel_symbols(err, monitor) < 0 ||
	    scheduler_events_follow(err, &monitor->scheduler) < 0)
		return -1;
	if (!monitor->scope.starts_at_exec && start_attached(err, monitor) < 0)
		return -1;
	return monitor->context.settings->command.count ? start_command(err, monitor) : 0;
}
