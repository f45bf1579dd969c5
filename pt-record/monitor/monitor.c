/* A monitor's work while the recording runs. */
#include "pt-record/monitor/monitor.h"

#include "pt-record/perf/reach.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/proc.h"

/* ---- Samples */

int monitor_confirm_blocked_stacks(struct error *err, struct monitor *monitor)
{
	struct blocked_stacks *stacks = &monitor->sampler.blocked;

	if (!stacks->unconfirmed.size)
		return 0;

	uint64_t began = monitor_now(monitor);

	if (monitor_read_sideband(err, monitor) < 0 ||
	    thread_records_read(err, &monitor->thread_records, began) < 0)
		return -1;
	return blocked_stacks_confirm(err, stacks);
}

/* All sideband from before `until` must have been handled. */
static int read_samples_until(struct error *err, struct monitor *monitor, uint64_t until)
{
	if (scheduler_events_follow(err, &monitor->scheduler) < 0 ||
	    scheduler_events_read(err, &monitor->scheduler, until) < 0 ||
	    thread_records_read(err, &monitor->thread_records, until) < 0)
		return -1;
	if (!monitor->sampler.scope)
		return 0;
	if (sampler_read(err, &monitor->sampler, until) < 0 ||
	    sampler_look_at_waits(err, &monitor->sampler) < 0)
		return -1;
	return monitor_confirm_blocked_stacks(err, monitor);
}

int monitor_read_samples(struct error *err, struct monitor *monitor, uint64_t with_waits_until)
{
	if (with_waits_until &&
	    thread_records_flush(err, &monitor->thread_records, with_waits_until) < 0)
		return -1;

	uint64_t began = monitor_now(monitor);

	return monitor_read_sideband(err, monitor) < 0 ? -1
						       : read_samples_until(err, monitor, began);
}

static int stop_sampling(struct error *err, struct monitor *monitor)
{
	thread_records_stop(&monitor->thread_records);
	return sampler_control(err, &monitor->sampler, PERF_EVENT_IOC_DISABLE);
}

/* ---- Running */

static int handle_crashes(struct error *err, struct monitor *monitor)
{
	if (crashes_service(err, &monitor->crashes, monitor->context.recorder) < 0)
		return -1;
	for (struct capture_trigger crash; crashes_next(&monitor->crashes, &crash);) {
		crash.time = crash.time ?: monitor->last_exit_time;

		bool is_worker = id_list_has(monitor->context.workers, crash.pid);

		if (!is_worker && id_list_has(monitor->context.pids, crash.pid))
			monitor->engine.crash = crash;
		else if ((is_worker || (monitor->follows_new_threads &&
					scope_follows(&monitor->scope, crash.pid))) &&
			 recorder_child_crashed(err, monitor->context.recorder, crash) < 0)
			return -1;
	}
	return 0;
}

/* Arms the code that JIT compilers have named since the last call. */
static int follow_jit(struct error *err, struct monitor *monitor)
{
	struct jit_site change;
	int found;

	while ((found = recorder_next_jit_site(err, monitor->context.recorder, UNKNOWN_ID,
					       &change)) > 0) {
		if (monitor_note_change(err, monitor, change.pid) < 0)
			return -1;
	}
	return found < 0 ? -1 : monitor_follow_changes(err, monitor);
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
	return follow_jit(err, monitor);
}

int monitor_save_code_now(struct error *err, struct engine *engine)
{
	return monitor_save_code(err, monitor_of(engine), true);
}

static void check_bounds(struct monitor *monitor)
{
	const struct probes *probes = monitor->probes;

	monitor->next_bounds_check = clock_ns(CLOCK_MONOTONIC) + NS_PER_SECOND / 2;
	reach_check_affinity(&monitor->scope, monitor->context.pids);
	if (!monitor_is_filtered_by_bpf(monitor) ||
	    (probes && probes->sets.cpu_wide_pid && probes->sets.all.count))
		reach_check_cgroup(&monitor->scope, monitor->context.pids);
}

int monitor_service(struct error *err, struct engine *engine, bool tick)
{
	struct monitor *monitor = monitor_of(engine);
	struct probes *probes = monitor->probes;

	/* Any wake-up after this is for something later than `began`, and will wake us again. */
	scope_clear_wakeups(&monitor->scope);

	uint64_t began = monitor_now(monitor);

	/* Hits come first: the rings are being overwritten. */
	if ((probes && probes->operations->report(err, probes) < 0) ||
	    monitor_read_sideband(err, monitor) < 0 ||
	    (probes && probes->operations->adapt(err, probes) < 0))
		return -1;
	if (monitor->context.rings_overwrite &&
	    (thread_records_tidy(err, &monitor->thread_records) < 0 ||
	     thread_records_read(err, &monitor->thread_records, began) < 0))
		return -1;
	if (monitor->context.rings_overwrite && record_ring_has_more(&monitor->thread_records.ring))
		scope_wake(&monitor->scope);
	if (handle_crashes(err, monitor) < 0)
		return -1;
	monitor->serviced_until = began;
	if (tick && clock_ns(CLOCK_MONOTONIC) >= monitor->next_bounds_check)
		check_bounds(monitor);
	if (tick && followed_forget_gone(err, &monitor->scope.followed) < 0)
		return -1;
	/* Generated code changes without notice, and a waker's name goes when it exits. For all
	 * else, the rings wake us. */
	engine->needs_ticks = monitor->memory_code.has_any || monitor->scheduler.rings.count;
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
	if (thread_records_flush(err, &monitor->thread_records, snapshot->time) < 0)
		return -1;

	uint64_t began = monitor_now(monitor);

	if (snapshot->hit.trigger.cause == TRIGGER_HIT)
		recorder_cover_hits(monitor->context.recorder, began);
	if ((snapshot->is_last ? monitor_read_last_sideband : monitor_read_sideband)(err, monitor) <
		    0 ||
	    read_samples_until(err, monitor, began) < 0)
		return -1;
	return monitor_save_code(err, monitor, true);
}

int monitor_drain(struct error *err, struct engine *engine, bool tick, bool is_last)
{
	struct monitor *monitor = monitor_of(engine);
	/* A record is dated before it is written, and its CPU may be taken away in between. */
	uint64_t complete_until = monitor->serviced_until - 100 * NS_PER_MS;

	if (monitor_read_samples(err, monitor,
				 is_last ? monitor_now(monitor)
				 : tick	 ? complete_until
					 : 0) < 0)
		return -1;
	if (!tick && !is_last)
		return 0;
	if (monitor_save_code(err, monitor, is_last) < 0)
		return -1;
	return is_last ? 0 : recorder_round(err, monitor->context.recorder, complete_until);
}

int monitor_stop(struct error *err, struct engine *engine)
{
	if (stop_sampling(err, monitor_of(engine)) < 0)
		return -1;
	return monitor_read_last_sideband(err, monitor_of(engine));
}

void monitor_report_losses(struct engine *engine)
{
	struct monitor *monitor = monitor_of(engine);

	check_bounds(monitor);
	scheduler_events_report_losses(&monitor->scheduler);
	thread_records_report_losses(&monitor->thread_records);
	sampler_report_losses(&monitor->scope);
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
