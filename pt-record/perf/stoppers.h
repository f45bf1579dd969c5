/* A stopper is a breakpoint that leads the group of a thread's trace event. The kernel disables it
 * at a hit, and the whole group with it, so the trace ends exactly there. */
#pragma once

#include "pt-record/perf/breakpoint.h"
#include "pt-record/perf/merger.h"

/* Set `scope`, `hits` and `stack_size`, and zero the rest. */
struct stoppers {
	const struct event_scope *scope;
	struct ring_merger *hits;
	uint32_t stack_size;
	ARRAY(struct stopper *) all;
};

/* On some kernels, a stopper that has had its hit stays silent, however it is enabled again. */
bool stoppers_can_restart(void);
/* Sets `ret` to the event that is to lead the thread's trace event, or to -1 if there can be none.
 */
int stoppers_add(struct error *err, struct stoppers *stoppers, struct thread_id thread, int *ret);
/* Call this if the kernel would not let the trace event join the last stopper's group. */
void stoppers_drop_last(struct stoppers *stoppers);
int stoppers_enable(struct error *err, const struct stoppers *stoppers);
/* Arms the process's free stoppers. Returns how many are now at the address. */
size_t stoppers_arm(struct stoppers *stoppers, uint32_t pid, uint64_t address);
/* Disarms the process's stoppers that are at none of the sites. */
void stoppers_keep_only(struct stoppers *stoppers, uint32_t pid, const site_list *sites);
/* Restarts the trace, if this hit has stopped it. */
void stoppers_restart(struct stoppers *stoppers, const struct call_event *hit);
void stoppers_free(struct stoppers *stoppers);
