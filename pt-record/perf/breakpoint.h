/* One breakpoint, as the perf events that put it into each thread. It is in the debug registers,
 * unless its attributes have been made a uprobe's. */
#pragma once

#include "pt-record/perf/ring.h"
#include "pt-record/perf/scope.h"
#include "pt-record/trigger/call_timer.h"

struct breakpoint {
	struct perf_event_attr attributes;
	ARRAY(int) events;
	bool armed;
	uint64_t installed_at; /* a child that was forked earlier has not inherited it */
	uint64_t working_since; /* its first hit at this address, or 0 */
	uint64_t last_used;
};

static inline bool breakpoint_is_uprobe(const struct breakpoint *breakpoint)
{
	return breakpoint->attributes.type == PERF_TYPE_TRACEPOINT;
}

/* Without events, and not armed. Its hits copy some of the stack at a site, and none elsewhere. */
struct breakpoint breakpoint_make(uint32_t stack_size, bool is_inherited);
/* Returns 1, 0 if the kernel refused (with errno set), or -1. */
int breakpoint_add_event(struct error *err, struct breakpoint *breakpoint,
			 const struct event_scope *scope, uint32_t tid, uint32_t cpu);
void breakpoint_arm(struct breakpoint *breakpoint, uint64_t address);
void breakpoint_disable(struct breakpoint *breakpoint);
void breakpoint_disarm_within(struct breakpoint *breakpoint, uint64_t start, uint64_t size);
bool breakpoint_is_at(const struct breakpoint *breakpoint, uint64_t address);
/* True if all the threads that had it are gone. */
bool breakpoint_is_orphaned(const struct breakpoint *breakpoint);
void breakpoint_close(struct breakpoint *breakpoint);

/* Reads a hit. Returns true if it is at a site. */
bool breakpoint_read_sample(struct span record, struct call_event *ret);
