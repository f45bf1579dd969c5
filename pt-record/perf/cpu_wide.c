#include "pt-record/perf/cpu_wide.h"

#include "common/util/notice.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/proc.h"

/* The cgroup was the target's alone at the start, but anything may join it. */
static int note_stranger(struct error *err, struct event_scope *scope,
			 const struct sideband_record *record)
{
	bool leaves = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
	bool is_stranger = record->pid != IDLE_TID && record->pid != UNKNOWN_ID &&
			   !scope_records(scope, record->pid);
	bool was_running = map_get(&scope->stranger_times, record->cpu) == UINT64_MAX;

	if (!is_stranger && !was_running)
		return 0;
	if (!scope->stranger_times.count) {
		ledger_lose(LOSS_TRACE, 1);
		notice("process %u, which is not the target's, has joined its cgroup; a snapshot leaves out each CPU's trace up to when such a process last ran there",
		       record->pid);
	}
	return map_put(err, &scope->stranger_times, record->cpu,
		       is_stranger && !leaves ? UINT64_MAX : record->time);
}

static int admit_switch(struct error *err, struct event_scope *scope,
			struct sideband_record *record)
{
	if (record->type == PERF_RECORD_SWITCH_CPU_WIDE && note_stranger(err, scope, record) < 0)
		return -1;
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
