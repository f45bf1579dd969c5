#include "pt-record/monitor/monitor_sideband.h"

#include "pt-record/perf/cpu_wide.h"
#include "pt-record/system/proc.h"

int monitor_note_change(struct error *err, struct monitor *monitor, uint32_t pid)
{
	if (!monitor->probes || !scope_follows(&monitor->scope, pid) ||
	    id_list_has(&monitor->changed, pid) ||
	    (!monitor->follows_new_threads && !id_list_has(monitor->context.pids, pid)))
		return 0;
	return ARRAY_PUSH(err, &monitor->changed, pid);
}

int monitor_follow_changes(struct error *err, struct monitor *monitor)
{
	AUTO(array_free) id_list changed = monitor->changed;

	monitor->changed = (id_list){ 0 };
	return monitor->probes && monitor->probes->operations->follow && changed.count
		       ? monitor->probes->operations->follow(err, monitor->probes, &changed)
		       : 0;
}

static int handle_mapping(struct error *err, struct monitor *monitor,
			  const struct sideband_record *record)
{
	struct mapped_code code;
	int result = (scope_follows(&monitor->scope, record->pid) ? recorder_mapping
								  : recorder_others_mapping)(
		err, monitor->context.recorder, record, &code);

	array_free(&code.trigger_addresses);
	if (result < 0)
		return -1;
	monitor->memory_code.has_any |= code.needs_copy;
	monitor->memory_code.has_new_mappings |= code.needs_copy;
	return monitor_note_change(err, monitor, record->pid);
}

static int handle_new_process(struct error *err, struct monitor *monitor,
			      const struct sideband_record *record)
{
	if (!monitor->follows_new_threads || !scope_follows(&monitor->scope, record->pid))
		return 0;
	if ((monitor->probes &&
	     breakpoint_sets_note_fork(err, &monitor->probes->sets, record) < 0) ||
	    monitor_note_change(err, monitor, record->pid) < 0)
		return -1;
	return crashes_add_child(err, &monitor->crashes, record->pid);
}

/* Call this after the process's exec, or the exit of its last thread. */
static int handle_lost_code(struct error *err, struct monitor *monitor, uint32_t pid)
{
	if (monitor->probes)
		breakpoint_sets_forget(&monitor->probes->sets, pid);
	return monitor_note_change(err, monitor, pid);
}

/* Reads the samples before an exec or an exit, while the recorder still has the process's
 * mappings. */
static int read_last_samples(struct error *err, struct monitor *monitor,
			     const struct sideband_record *record)
{
	if (thread_records_read(err, &monitor->thread_records, record->time) < 0)
		return -1;
	return monitor->sampler.scope
		       ? sampler_forget_thread(err, &monitor->sampler, record->tid, record->time)
		       : 0;
}

static int handle_record(struct error *err, struct monitor *monitor,
			 const struct sideband_record *record)
{
	bool is_exec = sideband_is_exec(record);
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
	if (monitor->probes && monitor->probes->operations->note_thread &&
	    (is_followed || record->type == PERF_RECORD_LOST) &&
	    monitor->probes->operations->note_thread(err, monitor->probes, record) < 0)
		return -1;
	if (record->type == PERF_RECORD_LOST)
		monitor->reported_losses += record->lost_count;
	if ((is_exec || record->type == PERF_RECORD_EXIT) &&
	    read_last_samples(err, monitor, record) < 0)
		return -1;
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
	}
	if (recorder_sideband(err, monitor->context.recorder, record) < 0)
		return -1;

	bool has_ended =
		record->type == PERF_RECORD_EXIT &&
		!processes_find(recorder_processes(monitor->context.recorder), record->pid);

	return is_exec || has_ended ? handle_lost_code(err, monitor, record->pid) : 0;
}

int monitor_handle_records(struct error *err, struct monitor *monitor,
			   const struct record_list *records)
{
	ARRAY_EACH(listed, &records->records) {
		struct sideband_record record = record_list_get(records, listed);
		int admitted = cpu_wide_admit(err, &monitor->scope, &record);

		monitor->last_record_time = max_u64(monitor->last_record_time, record.time);
		if (admitted < 0 || (admitted && handle_record(err, monitor, &record) < 0))
			return -1;
		if (sideband_maps_code(&record) && !scope_follows(&monitor->scope, record.pid) &&
		    monitor->probes && monitor->probes->operations->note_stranger)
			monitor->probes->operations->note_stranger(monitor->probes, &record);
	}
	return monitor_follow_changes(err, monitor);
}

int monitor_read_sideband(struct error *err, struct monitor *monitor)
{
	if (merger_collect(err, &monitor->sideband.merger) < 0)
		return -1;
	return monitor_handle_records(err, monitor, &monitor->sideband.merger.ready);
}

static int handle_dated_records(struct error *err, struct monitor *monitor,
				const struct record_list *undated, uint64_t time)
{
	AUTO(record_list_free) struct record_list records = { 0 };

	ARRAY_EACH(listed, &undated->records) {
		struct sideband_record record = record_list_get(undated, listed);

		record.time = time;
		record.raw = NO_BYTES;
		if (record_list_add(err, &records, &record, 0) < 0)
			return -1;
	}
	return monitor_handle_records(err, monitor, &records);
}

/* Code that replaces no other code counts as mapped from the start, whatever its time. */
int monitor_describe_unwatched(struct error *err, struct monitor *monitor, uint32_t pid)
{
	AUTO(record_list_free) struct record_list records = { 0 };

	if (!monitor->lacks_events)
		return 0;
	return proc_describe(err, pid, &records) < 0
		       ? -1
		       : handle_dated_records(err, monitor, &records, monitor_now(monitor));
}

int monitor_note_unwatched_fork(struct error *err, struct monitor *monitor, uint32_t parent,
				uint32_t child)
{
	AUTO(record_list_free) struct record_list records = { 0 };
	struct sideband_record fork = { .type = PERF_RECORD_FORK,
					.pid = child,
					.tid = child,
					.cpu = UNKNOWN_ID,
					.parent = { parent, parent } };

	if (!monitor->lacks_events)
		return 0;
	return record_list_add(err, &records, &fork, 0) < 0
		       ? -1
		       : handle_dated_records(err, monitor, &records, monitor->last_record_time);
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
