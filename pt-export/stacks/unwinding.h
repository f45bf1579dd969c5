/* Finds the frame that longjmp or an exception lands in. docs/stacks.md ranks the evidence. */
#pragma once

#include "pt-export/stacks/stack.h"

/* Closes frames down to one that the target lies in, on this stack or on a parked one, which is
 * then resumed. False, with no change, if there is none. */
bool unwind_to_target(struct rebuild *rebuild, struct endpoint target);
/* The same, but only if the target is the landing pad of an open call. */
bool unwind_to_landing_pad(struct rebuild *rebuild, struct endpoint target);

/* Call this before each call from a function with CODE_SEARCHES_FRAMES. */
void unwind_count_search(struct rebuild *rebuild, uint32_t edge_id);
/* For the unwinder's last jump, where the tables give no landing pad, as in hand-written assembly.
 * Closes as many frames as its search has passed. False, with no change, if that is not known. */
bool unwind_searched_frames(struct rebuild *rebuild);
