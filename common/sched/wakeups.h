/* Turns the scheduler's events into what a recording says of waits: who or what woke a thread, and
 * what had the CPU while it was runnable.
 *
 * Often only the switches to and from recorded threads are seen. Between two of them a CPU has a
 * "turn", of which the first and the last task are known. If those are one task, it is taken to
 * have run throughout. If not, they share the turn, and its entries are marked as approximate. */
#pragma once

#include "common/ptrec/capture.h"
#include "common/sched/wake_causes.h"
#include "common/util/hash.h"

struct wakeup_listener {
	void *context;
	/* UNKNOWN_ID unless the thread is recorded. */
	uint32_t (*recorded_pid)(void *context, uint32_t tid);
	/* Fills in the pid and the name, where they are missing and can be found. */
	void (*identify)(void *context, struct sched_task *task);
	int (*take)(struct error *err, void *context, const struct capture_wakeup *wakeup);
};

/* Set `listener`, zero the rest, and load `causes` if the kernel's symbols are available. */
struct wakeup_tracker {
	struct wakeup_listener listener;
	struct wake_causes causes;
	ARRAY(struct cpu_turns *) cpus;
	struct map runnable; /* by tid: the time since which it has been runnable */
	struct map preempted_on; /* by tid: the CPU plus one */
};

/* Events must come in order of time. */
int wakeup_tracker_add(struct error *err, struct wakeup_tracker *tracker,
		       const struct sched_event *event);
/* Call this when the thread has left the run queue or has exited. Its switches may not be seen
 * after an exit. */
void wakeup_tracker_forget_thread(struct wakeup_tracker *tracker, uint32_t tid);
/* Call this when events were lost, so that no open wait or turn can be trusted. */
void wakeup_tracker_forget(struct wakeup_tracker *tracker);
void wakeup_tracker_free(struct wakeup_tracker *tracker);
