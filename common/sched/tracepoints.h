/* The scheduler's tracepoints sched_waking and sched_switch. Their layouts differ between kernels,
 * so they are taken from the `format` files of tracefs, or from a perf.data's copies of those. */
#pragma once

#include "common/perf/sample.h"

#define TASK_NAME_SIZE 16

struct tracepoint_field {
	uint32_t offset, size;
};

/* Zeroed, it knows neither tracepoint. */
struct sched_formats {
	uint32_t waking_id, switch_id;
	struct tracepoint_field flags, woken;
	struct tracepoint_field previous_name, previous_tid, previous_state, next_name, next_tid;
};

struct sched_task {
	uint32_t pid, tid; /* either may be UNKNOWN_ID; the idle task's are 0 */
	char name[TASK_NAME_SIZE]; /* may be empty, and is not terminated when it is full */
};

/* Fills in what the task lacks from another description of it. */
static inline void sched_task_complete(struct sched_task *task, const struct sched_task *known)
{
	if (task->pid == UNKNOWN_ID)
		task->pid = known->pid;
	if (!task->name[0])
		memcpy(task->name, known->name, sizeof(task->name));
}

struct sched_event {
	enum {
		SCHED_WAKING,
		SCHED_SWITCH
	} kind;
	uint64_t time;
	uint32_t cpu;
	struct sched_task current; /* the task that was on the CPU */
	struct sched_task other; /* the task that is woken, or switched to */
	bool in_interrupt; /* so `current` may have nothing to do with the wake-up */
	bool stays_runnable; /* whether `current` does, after the switch */
	struct span callchain;
};

/* Takes the layout from a format file, if the file is for one of the two tracepoints. */
void sched_formats_add(struct sched_formats *formats, struct span text);
/* False if the sample is of another tracepoint, or too short. */
bool sched_event_read(const struct sched_formats *formats, const struct sample *sample,
		      struct sched_event *ret);
