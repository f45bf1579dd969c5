/* Triggers, as hardware breakpoints. They change neither the target's code nor its stack, and they
 * vanish with our descriptors. A thread has four. When calls are timed, the first is at the
 * function's entry, and the rest watch the return addresses that have been seen. */
#pragma once

#include "pt-record/perf/stoppers.h"

#define BREAKPOINT_SLOTS 4

/* The breakpoints of a process, which its new threads and forked children inherit. */
struct breakpoint_set {
	uint32_t pid; /* 0 once only its children can have them */
	bool is_replacement, is_cpu_wide;
	size_t site_count; /* the first slots are for sites, and any others for return addresses */
	struct breakpoint slots[BREAKPOINT_SLOTS];
};

/* A site that a process has, through a set of its own or an ancestor's. */
struct armed_site {
	uint32_t pid;
	uint64_t address;
	bool is_settled; /* its breakpoint has been replaced, or could not be */
};

/* Either function may be NULL, and returns false to call the replacement off. */
struct replacement {
	void *context;
	bool (*prepare)(void *context, const struct armed_site *site,
			struct perf_event_attr *attributes);
	bool (*has_taken)(const struct armed_site *site);
};

struct hit_listener {
	void *context;
	int (*reached)(struct error *err, void *context, struct call_event *event);
	int (*returned)(struct error *err, void *context, const struct call_event *event);
	struct call_timer *timer; /* NULL unless calls are timed */
	const struct site_table *sites;
	uint32_t stack_size; /* to copy at a site; at least the return address */
	uint32_t return_stack_size; /* RETURN_STACK_SIZE, or 0 */
};

/* What the engine may add. Either function may be NULL. */
struct breakpoint_hooks {
	void *context;
	/* The trace event that a hit of the thread on that CPU is to pause, or -1. */
	int (*trace_to_pause)(void *context, uint32_t tid, uint32_t cpu);
	/* Brings the scope's followed processes up to date. */
	int (*read_sideband)(struct error *err, void *context);
};

/* Zero it, then call breakpoint_events_init. */
struct breakpoint_events {
	const struct event_scope *scope;
	struct hit_listener listener;
	struct breakpoint_hooks hooks;
	struct map cpu_wide_events; /* by their ids */
	const thread_list *only_threads; /* set to leave all others alone */
	ARRAY(struct ring) rings; /* in the order of scope->cpus */
	struct stoppers stoppers;
	ARRAY(struct breakpoint_set) sets;
	ARRAY(struct armed_site) armed_sites; /* kept only when calls are timed */
	size_t spared_slots; /* the last of each set, left free for thread_breakpoints */
	struct ring_merger merger;
	uint64_t armings, next_eviction;
	uint64_t reported_losses, closed_losses; /* by LOST records; by events since closed */
	bool any_armed, has_warned;
};

int breakpoint_events_init(struct error *err, struct breakpoint_events *breakpoints,
			   const struct event_scope *scope, struct hit_listener listener);
/* Tells the listener of the hits so far. */
int breakpoint_events_service(struct error *err, struct breakpoint_events *breakpoints);
/* Closes the events that no thread has any more. */
void breakpoint_events_collect_garbage(struct breakpoint_events *breakpoints);
uint64_t breakpoint_events_lost_hits(const struct breakpoint_events *breakpoints);
void breakpoint_events_free(struct breakpoint_events *breakpoints);

/* ---- site_breakpoints.c */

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
/* Drops the sites of processes that have ended. */
void breakpoint_events_forget_ended(struct breakpoint_events *breakpoints);
/* Puts a cheaper kind of breakpoint at the address, in every process that has a site there or in
 * none. Each thread needs a free slot for the moment, unless the new kind is a uprobe. Returns 1,
 * 0 if it could not be done, or -1. */
int breakpoint_events_replace(struct error *err, struct breakpoint_events *breakpoints,
			      uint64_t address, const struct replacement *replacement);

/* ---- return_breakpoints.c */

/* Leaves one slot of each set for return addresses, and turns that off. */
void breakpoint_events_spare_slots(struct breakpoint_events *breakpoints);
/* Sees to it that the call's return address is watched, where it can be. Sets entry->watch. */
void breakpoint_events_watch_return(struct breakpoint_events *breakpoints, struct call_event *entry,
				    uint64_t now);
/* For each hit at a return address. */
void breakpoint_events_note_return(struct breakpoint_events *breakpoints,
				   const struct call_event *event);
