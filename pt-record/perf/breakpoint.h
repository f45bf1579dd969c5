/* One hardware breakpoint, as the perf events that put it into each thread. */
#pragma once

#include "pt-record/perf/ring.h"
#include "pt-record/perf/scope.h"
#include "pt-record/trigger/site.h"

#define RETURN_STACK_SIZE (8 * KIB)
/* Enough to hold a probe's arguments and strings, if they are in its function's frame. Only a
 * larger copy is used for unwinding. */
#define ARGUMENT_STACK_SIZE 512

struct breakpoint {
	struct perf_event_attr attributes;
	ARRAY(int) events;
	bool armed;
	bool pauses_trace; /* some of its events pause a trace event */
};

/* The new breakpoint has no events, and is not armed. */
struct breakpoint breakpoint_make(uint32_t stack_size, bool is_inherited);
/* Returns 1, 0 if the kernel refused (with errno set), or -1. */
int breakpoint_add_event(struct error *err, struct breakpoint *breakpoint,
			 const struct event_scope *scope, uint32_t tid, uint32_t cpu);
/* Like breakpoint_add_event, but the event joins the group of the event `trace`, and a hit pauses
 * that trace for good. */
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

/* The events stay enabled, because one may be the leader of a trace event. */
void breakpoint_disarm(struct breakpoint *breakpoint);
bool breakpoint_is_at(const struct breakpoint *breakpoint, uint64_t address);
void breakpoint_close(struct breakpoint *breakpoint);

/* Reads a hit. Returns its site, or NULL if its address is not a site. */
const struct site *breakpoint_read_sample(struct span record, const struct site_table *sites,
					  struct call_event *ret);
