/* The rules for frames that the trace does not show: before its start, and across a gap.
 *
 * The frames in doubt (see stack.h) are settled as late as possible, and lined up from the outside.
 * Only then is it known, in a recursion, whether the gap hid calls or returns. */
#pragma once

#include "pt-export/stacks/stack.h"

void gap_begin(struct rebuild *rebuild, enum gap_cause cause, uint64_t length);
/* Notes that the recorder timed a call that began at `time`. A recursion is timed as one call, so
 * if this call began in the gap, the function's frames from before the gap have ended. */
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

/* For an exception that landed where nothing shows which frame caught it. All frames are put in
 * doubt, as by a gap of no length. */
void gap_doubt_unwound(struct rebuild *rebuild);
/* Identifies the base, which must be the top frame, as the target's function. Returns false, with
 * no change, if the target is runtime code that matches no frame in doubt. */
bool gap_resume_in_doubted(struct rebuild *rebuild, struct endpoint target);
