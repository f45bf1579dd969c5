/* A monitor's work while the recording runs. */
#include "pt-record/perf/monitor.h"

#include <inttypes.h>

#include "common/util/notice.h"
#include "pt-record/perf/reach.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/proc.h"

/* ---- Samples */

int monitor_confirm_blocked_stacks(struct error *err, struct monitor *monitor)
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
	if (!monitor_takes_samples(monitor))
		return 0;
	if (sampler_read(err, &monitor->sampler, until) < 0 ||
	    sampler_look_at_waits(err, &monitor->sampler) < 0)
		return -1;
	return monitor_confirm_blocked_stacks(err, monitor);
}

int monitor_read_samples(struct error *err, struct monitor *monitor)
{
	uint64_t began = monitor_now(monitor);

	return monitor_read_sideband(err, monitor) < 0 ? -1
						       : read_samples_until(err, monitor, began);
}

/* ---- Running */

static int handle_crashes(struct error *err, struct monitor *monitor)
{
	if (fault_watch_service(err, &monitor->crashes.faults, monitor->context.recorder,
				monitor->crashes.last_pid) < 0)
		return -1;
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
	    memory_code_scan(err, &monitor->memory_code, &monitor->context, monitor_now(monitor)) <
		    0)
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
	if (tick && followed_forget_gone(err, &monitor->scope.followed) < 0)
		return -1;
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

bool monitor_has_survivors(struct engine *engine)
{
	const struct monitor *monitor = monitor_of(engine);

	MAP_EACH(slot, &recorder_processes(monitor->context.recorder)->by_pid) {
		const struct process *process = (struct process *)slot->value;

		if (scope_follows(&monitor->scope, process->pid) &&
		    proc_is_live(proc_live_thread(process->pid)))
			return true;
	}
	return false;
}

void monitor_describe_ending(struct engine *engine, struct capture_trigger *ending)
{
	const struct monitor *monitor = monitor_of(engine);
	bool has_ended = ending->cause == TRIGGER_EXIT || ending->cause == TRIGGER_CRASH;

	ending->time = has_ended && monitor->last_exit_time ? monitor->last_exit_time
							    : monitor_now(monitor);
}
