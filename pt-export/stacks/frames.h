/* Opens and closes frames, real and inlined, and writes them to the timeline. */
#pragma once

#include "pt-export/stacks/stack.h"

/* Makes room for `count` frames and for those that one event can push. False after a failure. */
bool frames_reserve(struct rebuild *rebuild, size_t count);
void frames_push(struct rebuild *rebuild, struct frame frame);
/* Opens a frame whose call instruction is not in the trace. */
void frames_push_unseen_call(struct rebuild *rebuild, struct endpoint code, uint32_t call_flags);
/* Closes frames until `count` are left, which must not be fewer than the floor. */
void frames_pop_to(struct rebuild *rebuild, size_t count, uint32_t call_flags);
/* Writes a frame's pending entry at an anchor. */
void frames_write_entry(struct rebuild *rebuild, const struct frame *frame, uint64_t anchor);
/* Ends the slices of the top chain, which stays on the stack for its return. */
void frames_hide_chain(struct rebuild *rebuild, size_t root);
/* Opens a base whose function is not known yet. */
void frames_push_base(struct rebuild *rebuild);
/* Sets the function of the top frame, which is a base with a pending entry. */
void frames_identify_base(struct rebuild *rebuild, struct endpoint code, uint32_t call_flags);
/* On an empty stack: sets the anchor and opens a base. */
void frames_begin(struct rebuild *rebuild);

size_t inlined_depth(const struct rebuild *rebuild, uint32_t inlined);
/* Closes the top frame's inlined calls that do not contain the location. */
void frames_narrow_inlined(struct rebuild *rebuild, uint32_t location);
/* Does the same, and then opens the inlined calls that do contain it. */
void frames_match_inlined(struct rebuild *rebuild, uint32_t location);
