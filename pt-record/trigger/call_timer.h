/* Pairs the entries of the trigger function with its returns, by thread and stack pointer. */
#pragma once

#include "common/util/array.h"

/* A thread has reached the trigger's address, or a return address that is being watched. */
struct call_event {
	uint32_t pid, tid, cpu;
	uint64_t time, address, stack_pointer;
	/* The rest holds only at an entry. */
	uint64_t return_address;
	bool return_is_watched; /* already, so that no return can slip by */
	uint64_t arguments[2], callee_saved[6];
};

struct open_calls {
	uint32_t tid;
	uint64_t exit_number; /* 0 while it lives */
	ARRAY(struct call_event) entries;
};

/* A zeroed one is ready. */
struct call_timer {
	ARRAY(struct open_calls) threads;
	uint64_t timed, abandoned, slowest, exits;
};

int call_timer_enter(struct error *err, struct call_timer *timer, const struct call_event *entry);
/* True, with its entry, if this is the return of a call. */
bool call_timer_leave(struct call_timer *timer, const struct call_event *event,
		      struct call_event *ret);
void call_timer_thread_exited(struct call_timer *timer, uint32_t tid);
/* Returns to this address may go unseen from now on. */
void call_timer_unwatch(struct call_timer *timer, uint64_t return_address);
/* Gives up on the open calls, whose returns may have been lost. */
void call_timer_forget(struct call_timer *timer);
/* Calls whose return has not been seen. */
uint64_t call_timer_untimed(const struct call_timer *timer);
void call_timer_free(struct call_timer *timer);
