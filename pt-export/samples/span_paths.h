/* Completes the stream's spans from their samples: where each call stands in the stack, and where
 * its goroutine or fiber was between two runs.
 *
 * A call's times are measured, but its callers are not. They come from the samples in it, from the
 * stack at its return, or from other samples of its function. */
#pragma once

#include "pt-export/samples/observations.h"

/* Afterwards, each run of a call is an observation of its thread. */
int spans_complete(struct error *err, struct observations *observations);
/* Pushes a call's path, and then what a stack seen during the call has inside it. Returns false,
 * with only the path pushed, if the stack has other callers. */
bool push_inside_call(struct label_stacks *stacks, struct label_stack path,
		      struct label_stack seen);
