/* Nearly every event is a call, a return that matches it, or a jump out of a stub or to another
 * function. This loop does for those events what dispatch.c would, with its state in registers. */
#pragma once

#include "pt-export/stacks/event_time.h"
#include "pt-export/stacks/stack.h"

/* Follows events from `index` while they are of those kinds, and gives the index of the first that
 * is not, or `end_index`. The stream must have no counts and no inlined calls. */
size_t fast_path_follow(struct rebuild *rebuild, const struct batch *batch, size_t index,
			size_t end_index);
