/* Pairs the start of each call of the trigger function with its end.
 *
 * A call is known by its process and the stack slot that holds its return address, so a fiber may
 * return on another thread. Go moves stacks, so there it is known by its goroutine. Between a probe
 * and --until there is no return address, and a call belongs to its thread. */
#pragma once

#include "pt-record/trigger/arguments.h"

/* Go's stacks are multiples of this, so a move leaves the low bits of an address as they were. */
#define GO_STACK_UNIT 2048

struct open_call {
	struct call_event entry;
	struct argument_values arguments;
	uint64_t key, function;
	enum site_role role;
	enum site_runtime runtime;
	bool was_deferred, was_checked_for_stuck, was_reported_stuck;
	uint64_t watched_since; /* if it was deferred: the time from which its return would be seen
				 */
	uint64_t gone_by; /* it is known to have ended by then, or 0 */
	uint64_t next_look; /* for the engine's use */
	struct shown_arguments *shown; /* with the strings as they were at `shown_at`, or NULL */
	uint64_t shown_at;
};

/* Set `threshold`, and zero the rest. */
struct call_timer {
	uint64_t threshold; /* a shorter call is ordinary */
	ARRAY(struct open_call) calls; /* in no order */
	struct map numbers; /* by key, from 1 */
	uint64_t timed, slowest;
	uint64_t abandoned; /* no return was seen, though it was watched for */
	uint64_t passed; /* not watched, but known to have been ordinary */
	uint64_t overlooked; /* deferred, and over before we looked, which was too late to tell */
	bool has_jit_calls;
	bool calls_change_threads;
};

/* Sets `ret` to the new call, or to NULL for a tail call back into one that is open. Like every
 * pointer to a call, it holds until the next one starts or ends. */
int call_timer_enter(struct error *err, struct call_timer *timer, const struct site *site,
		     const struct call_event *entry, struct open_call **ret);
/* The call that this is the return of, or NULL. */
struct open_call *call_timer_find_return(const struct call_timer *timer,
					 const struct call_event *event);
/* The call that a SITE_UNTIL or SITE_RET ends, or NULL. */
struct open_call *call_timer_find_end(const struct call_timer *timer, const struct site *site,
				      const struct call_event *event);
struct open_call *call_timer_find_key(const struct call_timer *timer, uint64_t key);
/* Takes the call out. True if it was timed; then the caller frees ret->shown. */
bool call_timer_end(struct call_timer *timer, struct open_call *call, const struct call_event *end,
		    struct open_call *ret);

/* Sets `shown`, from the memory as it is now. */
int open_call_read_strings(struct error *err, struct open_call *call,
			   const struct settings *settings);

void call_timer_thread_exited(struct call_timer *timer, uint32_t tid, uint64_t time);
/* Drops the calls that are known to be gone. Every hit from before `time` has been passed on. */
void call_timer_sweep(struct call_timer *timer, uint64_t time);
/* Returns to this address may go unseen from now on. */
void call_timer_unwatch(struct call_timer *timer, uint64_t return_address);
/* Gives up on the calls that had begun by `time`, whose returns may have been lost. */
void call_timer_forget(struct call_timer *timer, uint64_t time);
/* When the oldest open call began, or UINT64_MAX. */
uint64_t call_timer_oldest_entry(const struct call_timer *timer);
/* Calls whose return was watched for, and has not been seen. */
uint64_t call_timer_untimed(const struct call_timer *timer);
void call_timer_free(struct call_timer *timer);
