/* Where a timed call stands in the stack. Its times are measured, but its callers are not: they
 * come from the samples in it, from the stack at its return, or from the thread's other samples. */
#pragma once

#include "pt-export/samples/observations.h"

/* Set the first two, and zero the rest. */
struct call_placer {
	struct label_stacks *stacks;
	const observation_list *all; /* of one thread */
	struct map usual_callers; /* by function: a stack's id plus 1 */
};

void call_placer_free(struct call_placer *placer);

/* Gives the id of the call's path: its callers, and then its function. */
int call_placer_find_path(struct error *err, struct call_placer *placer,
			  const struct observation *call, uint32_t *ret);

/* Pushes the path, and then what a stack seen during the call has inside it. Returns false, with
 * only the path pushed, if the stack is another goroutine's or fiber's. */
bool push_inside_call(struct label_stacks *stacks, struct label_stack path,
		      struct label_stack seen);
