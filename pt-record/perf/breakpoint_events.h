/* Triggers, as hardware breakpoints. They change neither the target's code nor its stack, and they
 * vanish with our descriptors. A thread has four: when calls are timed, one is at the function's
 * entry and three watch the return addresses that have been seen. */
#pragma once

#include "pt-record/perf/stoppers.h"

#define BREAKPOINT_SLOTS 4

/* The breakpoints of a process, which its new threads and forked children inherit. */
struct breakpoint_set {
	uint32_t pid; /* 0 once only its children can have them */
	struct breakpoint slots[BREAKPOINT_SLOTS];
};

struct hit_listener {
	void *context;
	int (*reached)(struct error *err, void *context, const struct call_event *event);
	int (*returned)(struct error *err, void *context, const struct call_event *event);
	struct call_timer *timer; /* NULL unless calls are timed */
};

/* Zero it, then call breakpoint_events_init. */
struct breakpoint_events {
	const struct event_scope *scope;
	struct hit_listener listener;
	const thread_list *only_threads; /* set to leave all others alone */
	ARRAY(struct ring) rings; /* in the order of scope->cpus */
	struct stoppers stoppers;
	ARRAY(struct breakpoint_set) sets;
	struct ring_merger merger;
	uint64_t last_eviction;
	uint64_t reported_losses, closed_losses; /* by LOST records; by events since closed */
	bool any_armed, has_warned;
};

int breakpoint_events_init(struct error *err, struct breakpoint_events *breakpoints,
			   const struct event_scope *scope, struct hit_listener listener);

int breakpoint_events_arm(struct error *err, struct breakpoint_events *breakpoints, uint32_t pid,
			  uint64_t address);
/* Gives a new process the breakpoints that its parent got too late to hand down. */
int breakpoint_events_arm_child(struct error *err, struct breakpoint_events *breakpoints,
				const struct sideband_record *fork);
/* Other code has been mapped in the range. */
void breakpoint_events_disarm(struct breakpoint_events *breakpoints, uint32_t pid, uint64_t start,
			      uint64_t size);
/* After an exec, or when the pid is given to another process. */
void breakpoint_events_forget_process(struct breakpoint_events *breakpoints, uint32_t pid);
/* Tells the listener of the hits so far. */
int breakpoint_events_service(struct error *err, struct breakpoint_events *breakpoints);
/* Closes the events that no thread has any more. */
void breakpoint_events_collect_garbage(struct breakpoint_events *breakpoints);
uint64_t breakpoint_events_lost_hits(const struct breakpoint_events *breakpoints);
void breakpoint_events_free(struct breakpoint_events *breakpoints);
