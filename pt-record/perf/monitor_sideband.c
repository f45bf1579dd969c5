/* Hands each sideband record to the parts of a monitor that it concerns, and to the recorder. */
#include "pt-record/perf/cpu_wide.h"
#include "pt-record/perf/monitor.h"

static int handle_mapping(struct error *err, struct monitor *monitor,
			  const struct sideband_record *record)
{
	struct mapped_code code;
	int result = (scope_follows(&monitor->scope, record->pid) ? recorder_mapping
								  : recorder_others_mapping)(
		err, monitor->context.recorder, record, &code);
	AUTO(array_free) offset_list addresses = code.trigger_addresses;

	if (result < 0)
		return -1;
	monitor->memory_code.has_any |= code.needs_copy;
	monitor->memory_code.has_new_mappings |= code.needs_copy;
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
	if ((is_exec || record->type == PERF_RECORD_EXIT) && monitor_takes_samples(monitor) &&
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
	return recorder_sideband(err, monitor->context.recorder, record);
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
	}
	return 0;
}

int monitor_read_sideband(struct error *err, struct monitor *monitor)
{
	if (merger_collect(err, &monitor->sideband.merger) < 0)
		return -1;
	return monitor_handle_records(err, monitor, &monitor->sideband.merger.ready);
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
