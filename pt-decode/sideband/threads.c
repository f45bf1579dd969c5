#include "pt-decode/sideband/threads.h"

#include <stdio.h>

#define THREAD_LIMIT (UINT32_C(1) << 20)
#define CPU_LIMIT 8192

/* Tracing starts a little before the record of the switch is written. */
#define FIRST_INTERVAL_LEAD_NS 100000

void threads_deinit(struct threads *threads)
{
	ARRAY_EACH(thread, &threads->all)
		free(*thread);
	ARRAY_EACH(cpu, &threads->cpus)
		array_free(&cpu->intervals);
	array_free(&threads->all);
	array_free(&threads->cpus);
	map_free(&threads->by_tid);
	intern_free(&threads->names);
}

static int add_thread(struct error *err, struct threads *threads, uint32_t pid, uint32_t tid,
		      struct traced_thread **ret)
{
	if (threads->all.count == THREAD_LIMIT)
		return error_set(
			err, "it has more than the limit of %u threads; record for a shorter time",
			THREAD_LIMIT);
	AUTO(free_memory) struct traced_thread *thread = calloc(1, sizeof(*thread));

	if (!thread || ARRAY_PUSH(err, &threads->all, thread) < 0)
		return error_memory(err);
	*thread = (struct traced_thread){ .pid = pid,
					  .tid = tid,
					  .number = (uint32_t)threads->all.count - 1 };
	*ret = TAKE(thread);
	return map_put(err, &threads->by_tid, tid, (uintptr_t)*ret);
}

int threads_get(struct error *err, struct threads *threads, uint32_t pid, uint32_t tid,
		struct traced_thread **ret)
{
	*ret = (struct traced_thread *)map_get(&threads->by_tid, tid);
	if (!*ret)
		return add_thread(err, threads, pid, tid, ret);
	if ((*ret)->pid == UNKNOWN_ID && tid != UNKNOWN_ID)
		(*ret)->pid = pid;
	return 0;
}

const struct traced_thread *threads_find(const struct threads *threads, uint32_t tid)
{
	return (const struct traced_thread *)map_get(&threads->by_tid, tid);
}

int threads_cpu(struct error *err, struct threads *threads, uint32_t cpu, struct cpu_history **ret)
{
	if (cpu >= CPU_LIMIT)
		return error_set(err, "it names CPU %u, past the limit of %u CPUs", cpu, CPU_LIMIT);
	if (ARRAY_EXTEND(err, &threads->cpus, cpu + 1) < 0)
		return -1;
	*ret = &threads->cpus.items[cpu];
	return (*ret)->unknown_thread
		       ? 0
		       : add_thread(err, threads, UNKNOWN_ID, UNKNOWN_ID, &(*ret)->unknown_thread);
}

static int rename_thread(struct error *err, struct threads *threads, struct traced_thread *thread,
			 const char *name, uint64_t time)
{
	thread->name = name;
	return ARRAY_PUSH(err, &threads->pending->updates,
			  (struct thread_update){ thread, name, .event.time = time });
}

static int name_thread(struct error *err, struct threads *threads, struct traced_thread *thread,
		       const char *name, uint64_t time)
{
	uint32_t id;

	if (intern_add(err, &threads->names, name, strlen(name), &id) < 0)
		return -1;
	return rename_thread(err, threads, thread, intern_key(&threads->names, id), time);
}

int threads_get_on_cpu(struct error *err, struct threads *threads, uint32_t pid, uint32_t tid,
		       uint32_t cpu, struct traced_thread **ret)
{
	struct cpu_history *history;
	char name[sizeof("swapper/4294967295")];

	if (tid != IDLE_TID || cpu == UNKNOWN_ID)
		return threads_get(err, threads, pid, tid, ret);
	if (threads_cpu(err, threads, cpu, &history) < 0)
		return -1;
	*ret = history->idle_thread;
	if (*ret)
		return 0;
	snprintf(name, sizeof(name), "swapper/%u", cpu);
	if (add_thread(err, threads, IDLE_TID, IDLE_TID, ret) < 0)
		return -1;
	history->idle_thread = *ret;
	map_remove(&threads->by_tid, IDLE_TID);
	return name_thread(err, threads, *ret, name, 0);
}

static int note_event(struct error *err, struct threads *threads, struct traced_thread *thread,
		      const struct sideband_record *record, enum event_kind kind)
{
	struct side_event event = { .time = record->time,
				    .cpu = record->cpu,
				    .kind = kind,
				    .is_preempted =
					    kind == EVENT_OFF_CPU &&
					    (record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) };

	return record->time ? pending_sideband_add_event(err, threads->pending, thread, event) : 0;
}

/* User code runs only between a thread's switch records, so all trace after one thread has left
 * belongs to the next. Kernel code runs on across both records. */
static uint64_t interval_start(const struct threads *threads, const struct cpu_history *cpu,
			       uint64_t time)
{
	if (!cpu->intervals.count)
		return time - min_u64(time, FIRST_INTERVAL_LEAD_NS);
	if (!cpu->is_vacant)
		return time;
	return threads->traces_kernel ? time - (time - cpu->last_record_time) / 2
				      : cpu->last_record_time + 1;
}

/* Returns 1 if the record is new, 0 if an earlier snapshot had it too, or -1. */
static int note_interval(struct error *err, struct threads *threads, struct traced_thread *thread,
			 const struct sideband_record *record, bool leaves)
{
	struct cpu_history *cpu;

	if (record->cpu == UNKNOWN_ID || !record->time)
		return 1;
	if (threads_cpu(err, threads, record->cpu, &cpu) < 0)
		return -1;
	if (record->time < cpu->last_record_time ||
	    (record->time == cpu->last_record_time && leaves == cpu->is_vacant))
		return 0;
	/* A thread that leaves the CPU must have been on it, even if its arrival was not
	 * recorded. */
	bool is_known = cpu->intervals.count && ARRAY_LAST(&cpu->intervals).thread == thread;
	uint64_t start = leaves ? cpu->last_record_time + !!cpu->intervals.count
				: interval_start(threads, cpu, record->time);

	if ((leaves ? !is_known && (cpu->is_vacant || !cpu->intervals.count)
		    : !is_known || cpu->is_vacant) &&
	    ARRAY_PUSH(err, &cpu->intervals, (struct on_cpu_interval){ start, thread }) < 0)
		return -1;
	cpu->last_record_time = record->time;
	cpu->is_vacant = leaves;
	return 1;
}

static int take_switch(struct error *err, struct threads *threads, struct traced_thread *thread,
		       const struct sideband_record *record)
{
	bool leaves = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
	int is_new = note_interval(err, threads, thread, record, leaves);

	/* Threads' records need not agree about the order on a CPU, so a record that is old for the
	 * CPU may still be new for its thread. */
	if (is_new == 0)
		is_new = record->time > thread->last_switch_time;
	thread->last_switch_time = max_u64(thread->last_switch_time, record->time);
	/* A CPU-wide event still sees a thread's last switch after the thread has exited. */
	if (is_new > 0 && (thread->tid == OTHER_PROCESSES ||
			   (thread->exit_time && thread->exit_time < record->time && leaves)))
		return 0;
	return is_new <= 0 ? is_new
			   : note_event(err, threads, thread, record,
					leaves ? EVENT_OFF_CPU : EVENT_ON_CPU);
}

static int take_fork(struct error *err, struct threads *threads,
		     const struct sideband_record *record)
{
	const struct traced_thread *parent = threads_find(threads, record->parent.tid);
	struct traced_thread *thread;

	if (threads_get(err, threads, record->pid, record->tid, &thread) < 0)
		return -1;
	/* A tid can be used again. */
	if (thread->exit_time && thread->exit_time < record->time &&
	    add_thread(err, threads, record->pid, record->tid, &thread) < 0)
		return -1;
	if (parent && parent->name && !thread->name)
		return rename_thread(err, threads, thread, parent->name, record->time);
	return 0;
}

static int take_name(struct error *err, struct threads *threads, struct traced_thread *thread,
		     const struct sideband_record *record)
{
	if (name_thread(err, threads, thread, record->comm, record->time) < 0)
		return -1;
	if (!(record->misc & PERF_RECORD_MISC_COMM_EXEC))
		return 0;
	thread->exit_time = 0;
	return note_event(err, threads, thread, record, EVENT_EXEC);
}

int threads_take_record(struct error *err, struct threads *threads,
			const struct sideband_record *record)
{
	const uint32_t wanted = 1 << PERF_RECORD_COMM | 1 << PERF_RECORD_EXIT |
				1 << PERF_RECORD_ITRACE_START | 1 << PERF_RECORD_SWITCH |
				1 << PERF_RECORD_SWITCH_CPU_WIDE | 1 << PERF_RECORD_MMAP2 |
				1 << PERF_RECORD_MMAP;
	struct traced_thread *thread;

	if (record->type == PERF_RECORD_FORK)
		return take_fork(err, threads, record);
	if (record->type >= 32 || !(wanted >> record->type & 1) || record->pid == UNKNOWN_ID)
		return 0;
	if (threads_get_on_cpu(err, threads, record->pid, record->tid, record->cpu, &thread) < 0)
		return -1;
	switch (record->type) {
	case PERF_RECORD_COMM:
		return take_name(err, threads, thread, record);
	case PERF_RECORD_EXIT:
		thread->exit_time = record->time;
		return note_interval(err, threads, thread, record, true) < 0
			       ? -1
			       : note_event(err, threads, thread, record, EVENT_EXIT);
	case PERF_RECORD_ITRACE_START:
		return note_interval(err, threads, thread, record, false) < 0 ? -1 : 0;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return take_switch(err, threads, thread, record);
	default:
		return 0;
	}
}
