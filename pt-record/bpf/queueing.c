#include "pt-record/bpf/queueing.h"

#include "common/perf/sideband.h"

struct capture_wakeup wakeup_entry(const struct record_head *thread, uint64_t time,
				   enum wait_cause cause, const struct task_name *by)
{
	struct capture_wakeup entry = { time,  thread->pid, thread->tid,
					cause, UNKNOWN_ID,  .by_tid = UNKNOWN_ID };

	if (!by)
		return entry;
	entry.by_pid = by->pid;
	entry.by_tid = by->tid;
	memcpy(entry.by_name, by->name, strnlen(by->name, sizeof(entry.by_name)));
	return entry;
}

static int compare_runs(const void *a, const void *b)
{
	return compare_u64(((const struct cpu_run *)a)->start, ((const struct cpu_run *)b)->start);
}

/* Drops the runs that lie within another, since one task's run may include brief runs of others. */
static size_t drop_inner_runs(struct cpu_run *runs, size_t count)
{
	size_t kept = 1;

	for (size_t i = 1; i < count; i++) {
		if (runs[i].end > runs[kept - 1].end)
			runs[kept++] = runs[i];
	}
	return kept;
}

size_t queueing_explain(const struct ended_wait_record *wait,
			struct capture_wakeup ret[QUEUEING_ENTRIES])
{
	const struct record_head *thread = &wait->wait.head;
	uint64_t from = wait->runnable_at, to = thread->time;
	struct cpu_run runs[KEPT_RUNS];
	size_t run_count = 0, count = 0;

	if (!from || to < from + SHORTEST_QUEUEING)
		return 0;
	/* Only a CPU quota makes a CPU idle rather than run a thread that it was running. */
	if (wait->has_idled) {
		ret[0] = wakeup_entry(thread, from, WAIT_THROTTLED, NULL);
		return 1;
	}
	for (size_t i = 0; i < KEPT_RUNS; i++) {
		if (wait->runs[i].end > from && wait->runs[i].start < to)
			runs[run_count++] = wait->runs[i];
	}
	if (!run_count) {
		ret[0] = wakeup_entry(thread, from, WAIT_PREEMPTED, &wait->last);
		ret[0].is_approximate = true;
		return wait->last.tid != IDLE_TID;
	}
	qsort(runs, run_count, sizeof(*runs), compare_runs);
	run_count = drop_inner_runs(runs, run_count);
	if (runs[0].start > from + SHORTEST_QUEUEING)
		ret[count++] = wakeup_entry(thread, from, WAIT_PREEMPTED, NULL);
	for (size_t i = 0; i < run_count; i++) {
		uint64_t start = count ? runs[i].start : from;
		uint64_t next = i + 1 < run_count ? runs[i + 1].start : to;

		ret[count] = wakeup_entry(thread, start, WAIT_PREEMPTED, &runs[i].task);
		/* Short runs of other tasks lie between this one and the next. */
		ret[count++].is_approximate = next > runs[i].end + (runs[i].end - start) / 4;
	}
	return count;
}
