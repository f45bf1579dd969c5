/* The scheduler's tracepoints, for who woke a thread and what ran in its place. They need root.
 *
 * A wake-up is reported on the waker's CPU, and the waker may be anything. So the events are
 * CPU-wide, with a filter in the kernel that passes only what concerns the recorded threads. A
 * filter cannot be changed, so the events are opened anew when threads start. */
#pragma once

#include "common/sched/wakeups.h"
#include "pt-record/perf/ring.h"
#include "pt-record/recording/engine.h"
#include "pt-record/system/pace.h"

/* Zero it, then call scheduler_events_init. It must not move. */
struct scheduler_events {
	struct recorder *recorder;
	const struct event_scope *scope;
	struct sched_formats formats;
	ARRAY(struct ring) rings; /* in the order of scope->cpus; none if this is not permitted */
	ARRAY(int) events;
	struct wakeup_tracker tracker;

	struct map pids; /* of the recorded threads, by tid */
	bool has_new_threads; /* there are threads that the filter lacks */
	struct pace reopenings;

	ARRAY(struct sched_task) strangers; /* other tasks, as /proc gave them lately */
	struct map stranger_numbers; /* from 1, by tid */
	uint64_t strangers_since;
	uint64_t lost;
};

/* Fails with the reason why the tracepoints cannot be used here. */
int scheduler_events_check(struct error *err, struct sched_formats *ret);
/* Returns 1, 0 if the tracepoints cannot be used, or -1. After a 0, the functions below do
 * nothing. */
int scheduler_events_init(struct error *err, struct scheduler_events *scheduler,
			  struct recorder *recorder, const struct event_scope *scope);
int scheduler_events_add_thread(struct error *err, struct scheduler_events *scheduler,
				struct thread_id thread);
int scheduler_events_forget_thread(struct error *err, struct scheduler_events *scheduler,
				   uint32_t tid, uint64_t time);
/* Brings the filter up to date with the threads, unless that has been done too often lately. */
int scheduler_events_follow(struct error *err, struct scheduler_events *scheduler);
/* Hands the wake-ups up to that time to the recorder. */
int scheduler_events_read(struct error *err, struct scheduler_events *scheduler, uint64_t until);
void scheduler_events_report_losses(const struct scheduler_events *scheduler);
void scheduler_events_free(struct scheduler_events *scheduler);
