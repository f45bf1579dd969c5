#include "pt-record/perf/cpu_wide.h"

#include "pt-record/system/proc.h"

static int admit_switch(struct error *err, struct event_scope *scope,
			struct sideband_record *record)
{
	/* The start of a CPU's trace says who was there already. */
	if (record->type == PERF_RECORD_ITRACE_START)
		record->misc = 0;
	record->type = PERF_RECORD_SWITCH;
	record->raw = NO_BYTES;
	if (record->pid == UNKNOWN_ID || record->tid == UNKNOWN_ID) /* it has been reaped */
		return 0;
	return scope->records_everyone ? 1 : followed_mask_switch(err, &scope->followed, record);
}

int cpu_wide_admit(struct error *err, struct event_scope *scope, struct sideband_record *record)
{
	if (!scope->is_cpu_wide)
		return 1;
	if (followed_note(err, &scope->followed, record) < 0)
		return -1;
	switch (record->type) {
	case PERF_RECORD_SWITCH_CPU_WIDE:
	case PERF_RECORD_ITRACE_START:
		return admit_switch(err, scope, record);
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return scope_records(scope, record->pid);
	default:
		return 1;
	}
}

int cpu_wide_describe_others(struct error *err, const id_list *known, struct record_list *records)
{
	AUTO(array_free) id_list pids = { 0 };

	if (proc_list_processes(err, &pids) < 0)
		return -1;
	ARRAY_EACH(pid, &pids) {
		if (!id_list_has(known, *pid) && proc_describe(err, *pid, records) < 0)
			return -1;
	}
	return 0;
}
