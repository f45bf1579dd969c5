/* Keeps the stacks that are parked, and tells how sure it is which of them was resumed. */
#pragma once

#include "pt-export/stacks/stack.h"

/* A stack with the frames `outer`, then `inner`; NULL after a failure. */
struct parked_stack *parked_create(struct rebuild *rebuild, struct parking parking,
				   const struct frame *outer, size_t outer_count,
				   const struct frame *inner, size_t inner_count);
/* Takes over `parked`. Past a limit, the oldest stacks are forgotten. */
void parked_add(struct rebuild *rebuild, struct parked_stack *parked, bool as_oldest);
struct parked_stack *parked_take(struct rebuild *rebuild, size_t index);
void parked_free_all(struct rebuild *rebuild);

/* Whether the running thread could have switched to this stack. */
bool parked_is_candidate(const struct rebuild *rebuild, const struct parked_stack *parked);
/* As find_return, from `count` - 1 down. */
size_t parked_find_return(const struct parked_stack *parked, size_t lowest, size_t count,
			  uint64_t address);

/* Takes over `parked` as the running stack's guess, with `count` frames that live on, and links the
 * two switches in the timeline. NULL takes a guess back. */
void parked_set_guess(struct rebuild *rebuild, struct parked_stack *parked, size_t count);
/* For when no later return can correct the guess. If another stack fits all that has run since the
 * switch, both are uncertain. */
void parked_drop_guess(struct rebuild *rebuild);
