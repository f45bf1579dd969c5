/* Parks and resumes the stacks of fibers, coroutines and goroutines.
 *
 * The trace shows no stack pointer, so a parked stack is known only by where it resumes, and many
 * share that address. The oldest is taken as a guess. The entries of its frames stay pending, so
 * that a later return can still show that it was another stack. */
#pragma once

#include "pt-export/stacks/stack.h"

/* What in a parked stack must match the target for it to be resumed. */
enum parked_match {
	PARKED_TOP_RETURNS, /* the return address of its top frame */
	PARKED_ANY_RETURNS, /* the return address of any frame */
	PARKED_LANDING_PAD, /* the landing pad of any frame's call */
	PARKED_ANY_FUNCTION, /* the function of any frame */
};

/* The first half of a switch: parks the running stack. The top chain of frames is the switching
 * function's, and ends here. */
void fibers_park(struct rebuild *rebuild, struct fiber_links links);
/* The second half: takes over `parked`, and makes its first `count` frames the stack. NULL is an
 * unknown stack. */
void fibers_take_up(struct rebuild *rebuild, struct parked_stack *parked, size_t count);

/* Parks the running stack and resumes one that matches. False, with no change, if none does. */
bool fibers_resume(struct rebuild *rebuild, struct endpoint target, enum parked_match match);
/* A switch to a function's entry is taken to start a new stack, but it may call that function on
 * top of a parked one, as boost's ontop_fcontext does. If the function returns or throws into a
 * stack that matches, this puts that stack below it and returns true. */
bool fibers_resume_below(struct rebuild *rebuild, struct endpoint target, enum parked_match match);
/* For EDGE_SWITCHES: goes on in the stack that was named as entered, parked or new. */
void fibers_switch_by_name(struct rebuild *rebuild);
/* Parks the running stack, and goes on in one that has not been seen. */
void fibers_start(struct rebuild *rebuild, struct endpoint target);
/* The same for a scheduler's stack, which starts afresh each time and so is never parked. */
void fibers_start_scheduler(struct rebuild *rebuild, struct endpoint entry);
/* For a return that does not fit the stack. If the wrong stack was resumed, corrects that and
 * returns true. */
bool fibers_correct_guess(struct rebuild *rebuild, struct endpoint target);
