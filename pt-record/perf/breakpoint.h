/* One breakpoint, as the perf events that put it into each thread. It is in the debug registers,
 * unless its attributes have been made a uprobe's. */
#pragma once

#include "pt-record/perf/ring.h"
#include "pt-record/perf/scope.h"
#include "pt-record/trigger/call_timer.h"

#define RETURN_STACK_SIZE (8 * KIB)
/* For a probe's arguments that are in its function's frame, and strings that are. Only a larger
 * copy is for unwinding. */
#define ARGUMENT_STACK_SIZE 512

struct breakpoint {
	struct perf_event_attr attributes;
	ARRAY(int) events;
	bool armed;
	bool pauses_trace; /* some of its events do */
	uint64_t installed_at; /* a child that was forked earlier has not inherited it */
	uint64_t working_since; /* its first hit at this address, or 0 */
	uint64_t last_used;
};

static inline bool breakpoint_is_uprobe(const struct breakpoint *breakpoint)
{
	return breakpoint->attributes.type == PERF_TYPE_TRACEPOINT;
}

/* Without events, and not armed. At a site, its hits copy at least the return address. */
struct breakpoint breakpoint_make(uint32_t stack_size, bool is_inherited);
/* Returns 1, 0 if the kernel refused (with errno set), or -1. */
int breakpoint_add_event(struct error *err, struct breakpoint *breakpoint,
			 const struct event_scope *scope, uint32_t tid, uint32_t cpu);
/* The same, as a member of a trace event's group, which each hit pauses for good. */
int breakpoint_add_pausing_event(struct error *err, struct breakpoint *breakpoint,
				 const struct event_scope *scope, uint32_t tid, uint32_t cpu,
				 int trace);
/* False, with errno set, if some thread has not got the new address. */
bool breakpoint_arm(struct breakpoint *breakpoint, uint64_t address);
/* Before Linux 5.13, which also brought remove_on_exec, inherited events keep their address. */
static inline bool breakpoint_is_movable(const struct breakpoint *breakpoint)
{
	return !breakpoint->attributes.inherit || breakpoint->attributes.remove_on_exec;
}

void breakpoint_disable(struct breakpoint *breakpoint);
void breakpoint_disarm_within(struct breakpoint *breakpoint, uint64_t start, uint64_t size);
bool breakpoint_is_at(const struct breakpoint *breakpoint, uint64_t address);
/* True if all the threads that had it are gone. */
bool breakpoint_is_orphaned(const struct breakpoint *breakpoint);
void breakpoint_close(struct breakpoint *breakpoint);

/* Reads a hit. Returns true if it is at a site, which it tells by the copy of the stack: a return
 * has none, or more than a site asks for. The kernel shortens a copy that would pass the end of the
 * address space, as the main thread's does without ASLR. */
bool breakpoint_read_sample(struct span record, uint32_t site_stack_size, struct call_event *ret);
