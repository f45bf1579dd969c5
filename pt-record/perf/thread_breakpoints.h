/* Breakpoints in single threads, for a trigger that is too hot to have every return watched.
 *
 * A late call gets a watchpoint on the stack slot that holds its return address. If the call is
 * still running, its `ret` reads the slot. If it has ended, the slot is overwritten before any
 * `ret` can read it. A breakpoint at the return address could not tell these apart, because a jump
 * may lead there too.
 *
 * The kernel turns each of these breakpoints off after a few hits, so that one in a busy place
 * costs little however late we notice it. */
#pragma once

#include "pt-record/perf/breakpoint.h"
#include "pt-record/perf/merger.h"

struct thread_breakpoint {
	uint32_t tid;
	uint64_t source; /* as in its hits */
	struct breakpoint breakpoint;
	struct ring ring;
	unsigned hits_left;
	uint64_t armed_at;
	uint64_t call_key, call_time; /* of a watchpoint's call; else 0 */
};

/* Set the first three, and zero the rest. */
struct thread_breakpoints {
	const struct event_scope *scope;
	struct ring_merger *hits;
	struct call_timer *timer;
	ARRAY(struct thread_breakpoint *) all;
};

/* Watches a late call's slot, or goes on doing so. Returns 1, 0 if there is no room, or -1. */
int thread_breakpoints_watch_slot(struct error *err, struct thread_breakpoints *breakpoints,
				  struct open_call *call);
/* Has the thread's next few calls from the same place timed, if it has a breakpoint to spare. */
int thread_breakpoints_time_burst(struct error *err, struct thread_breakpoints *breakpoints,
				  const struct call_event *entry);
/* Counts the hit, if it is one of theirs. Returns whose, or NULL. */
const struct thread_breakpoint *thread_breakpoints_note_hit(struct thread_breakpoints *breakpoints,
							    const struct call_event *hit);
/* The call whose slot is watched, if it is still open. */
struct open_call *thread_breakpoint_call(const struct thread_breakpoints *breakpoints,
					 const struct thread_breakpoint *watchpoint);
/* Turns off the watchpoints whose calls have ended. */
void thread_breakpoints_release(struct thread_breakpoints *breakpoints);
/* Closes those of threads that have exited. */
void thread_breakpoints_collect_garbage(struct thread_breakpoints *breakpoints);
void thread_breakpoints_free(struct thread_breakpoints *breakpoints);
