/* Keeps the stacks that are parked, and judges how certain it is which of them was resumed. */
#pragma once

#include "pt-export/stacks/stack.h"

/* A stack with the frames `outer`, then `inner`; NULL after a failure. */
struct parked_stack *parked_create(struct rebuild *rebuild, struct parking parking,
				   const struct frame *outer, size_t outer_count,
				   const struct frame *inner, size_t inner_count);
/* Takes over `parked`. Past a limit, the oldest stacks are forgotten. */
void parked_add(struct rebuild *rebuild, struct parked_stack *parked, bool as_oldest);
void parked_free_all(struct rebuild *rebuild);

/* Returns an index into the stack's frames if the stack fits, or NO_FRAME. */
typedef size_t parked_test(const struct rebuild *rebuild, const struct parked_stack *parked,
			   const void *wanted);

/* Takes the likeliest stack that the running thread could have switched to, and that passes the
 * test. Sets `found` to the test's result. Returns NULL if there is none. */
struct parked_stack *parked_take_match(struct rebuild *rebuild, parked_test *test,
				       const void *wanted, bool newest_first, size_t *found);
/* Both give NULL if no parked stack has that id in its links. */
struct fiber_links *parked_fiber_links(const struct rebuild *rebuild, uint64_t id);
struct parked_stack *parked_take_fiber(struct rebuild *rebuild, uint64_t id);
/* As find_return, for a parked stack. */
size_t parked_find_return(const struct parked_stack *parked, size_t lowest, size_t count,
			  uint64_t address);

/* Takes over `parked` as the running stack's guess, with `count` frames that live on, and links the
 * two switches in the timeline. NULL takes a guess back. */
void parked_set_guess(struct rebuild *rebuild, struct parked_stack *parked, size_t count);
/* Call this when no later return can correct the guess. If another stack fits all that has run
 * since the switch, both are marked uncertain. */
void parked_drop_guess(struct rebuild *rebuild);
