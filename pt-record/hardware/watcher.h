/* Triggers, as hardware breakpoints. They change neither the target's code nor its stack, and they
 * vanish with our descriptors. A thread has four: when calls are timed, one is at the function's
 * entry and three watch the return addresses that have been seen. */
#pragma once

#include "pt-record/hardware/stoppers.h"

#define BREAKPOINT_SLOTS 4

/* The breakpoints of a process, which its new threads and forked children inherit. */
struct breakpoint_set {
	uint32_t pid; /* 0 once only its children can have them */
	struct breakpoint slots[BREAKPOINT_SLOTS];
};

struct watch_listener {
	void *context;
	int (*reached)(struct error *err, void *context, const struct call_event *event);
	int (*returned)(struct error *err, void *context, const struct call_event *event);
	struct call_timer *timer; /* NULL unless calls are timed */
};

/* Zero it, then call watcher_init. */
struct watcher {
	const struct scope *scope;
	struct watch_listener listener;
	const thread_list *only_threads; /* set to leave all others alone */
	ARRAY(struct ring) rings; /* in the order of scope->cpus */
	struct stoppers stoppers;
	ARRAY(struct breakpoint_set) sets;
	struct ring_merger merger;
	uint64_t last_eviction;
	uint64_t reported_losses, closed_losses; /* by LOST records; by events since closed */
	bool any_armed, has_warned;
};

int watcher_init(struct error *err, struct watcher *watcher, const struct scope *scope,
		 struct watch_listener listener);

int watcher_arm(struct error *err, struct watcher *watcher, uint32_t pid, uint64_t address);
/* Gives a new process the breakpoints that its parent got too late to hand down. */
int watcher_arm_child(struct error *err, struct watcher *watcher,
		      const struct sideband_record *fork);
/* Other code has been mapped in the range. */
void watcher_disarm(struct watcher *watcher, uint32_t pid, uint64_t start, uint64_t size);
/* After an exec, or when the pid is given to another process. */
void watcher_forget_process(struct watcher *watcher, uint32_t pid);
/* Tells the listener of the hits so far. */
int watcher_service(struct error *err, struct watcher *watcher);
/* Closes the events that no thread has any more. */
void watcher_collect_garbage(struct watcher *watcher);
uint64_t watcher_lost_hits(const struct watcher *watcher);
void watcher_free(struct watcher *watcher);
