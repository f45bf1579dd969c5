/* The rules for frames that the trace does not show: before its start, and across a gap.
 *
 * The frames in doubt (see stack.h) are settled as late as possible, and lined up from the outside.
 * Only then is it known, in a recursion, whether the gap hid calls or returns. */
#pragma once

#include "pt-export/stacks/stack.h"

void gap_begin(struct rebuild *rebuild, enum gap_cause cause, uint64_t length);
/* For a call that the recorder timed. A recursion is timed as one call, so if this one began in the
 * gap, the function's frames from before the gap have ended. */
void gap_note_entry(struct rebuild *rebuild, uint32_t function, uint64_t time);
/* Decides which of the frames in doubt lived through the gap. Afterwards the floor is 0. */
void gap_settle(struct rebuild *rebuild);
/* Closes the base and all above it. The new base is `caller`, which began before all of them. */
void gap_infer_caller(struct rebuild *rebuild, struct endpoint caller, uint64_t return_address,
		      uint32_t call_flags);
/* Settles any doubt and closes every frame. */
void gap_end_stack(struct rebuild *rebuild, uint32_t call_flags);
/* Puts another function in the top frame's place, with more frame flags. */
void gap_replace_top(struct rebuild *rebuild, uint32_t function, uint32_t label, uint32_t flags);

/* For an exception that has landed where nothing tells which frame caught it. All frames are put in
 * doubt, as by a gap of no length. */
void gap_doubt_unwound(struct rebuild *rebuild);
/* Identifies the base, which is the top frame, as the target's function. False, with no change, for
 * a part of the runtime that no frame in doubt belongs to. */
bool gap_resume_in_doubted(struct rebuild *rebuild, struct endpoint target);
