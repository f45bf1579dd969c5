#include "pt-export/stacks/unwinding.h"

#include "pt-export/stacks/fibers.h"
#include "pt-export/stacks/frames.h"

/* Each keep_for function returns how many frames outlive the unwinding, or NO_FRAME. */

static size_t keep_for_landing_pad(const struct rebuild *rebuild, size_t lowest,
				   struct code_address target)
{
	const frame_list *frames = &rebuild->stack->frames;

	for (size_t i = frames->count; target.address && --i > lowest;)
		if (rebuild->catalog->edges.items[frames->items[i].edge].landing_pad ==
		    target.address)
			return i;
	return NO_FRAME;
}

/* longjmp goes to where a call of setjmp once returned. */
static size_t keep_for_earlier_call(const struct rebuild *rebuild, size_t lowest,
				    struct code_address target)
{
	const frame_list *frames = &rebuild->stack->frames;
	uint64_t bit = edge_actions_call_site_bit(&rebuild->actions, target);

	for (size_t i = frames->count; bit && i-- > lowest;)
		if (frames->items[i].function == target.function &&
		    frames->items[i].call_sites & bit)
			return i + 1;
	return NO_FRAME;
}

static size_t keep_for_function(const struct rebuild *rebuild, size_t lowest,
				struct code_address target)
{
	const frame_list *frames = &rebuild->stack->frames;
	size_t found = find_function(frames->items, lowest, frames->count, target.function);

	return found == NO_FRAME ? NO_FRAME : found + 1;
}

static bool unwind_to(struct rebuild *rebuild, size_t keep)
{
	if (keep == NO_FRAME)
		return false;
	frames_pop_to(rebuild, keep, CALL_UNWOUND);
	return true;
}

bool unwind_to_target(struct rebuild *rebuild, struct code_address target)
{
	const frame_list *frames = &rebuild->stack->frames;
	size_t lowest = stack_unwind_limit(rebuild->stack);

	/* From the strongest evidence to the weakest. */
	return unwind_to(rebuild, keep_for_landing_pad(rebuild, lowest, target)) ||
	       fibers_resume(rebuild, target, PARKED_TOP_RETURNS) ||
	       unwind_to(rebuild,
			 find_return(frames->items, lowest + 1, frames->count, target.address)) ||
	       unwind_to(rebuild, keep_for_earlier_call(rebuild, lowest, target)) ||
	       fibers_resume(rebuild, target, PARKED_ANY_RETURNS) ||
	       unwind_to(rebuild, keep_for_function(rebuild, lowest, target)) ||
	       fibers_resume(rebuild, target, PARKED_ANY_FUNCTION);
}

void unwind_to_landing_pad(struct rebuild *rebuild, struct code_address target)
{
	unwind_to(rebuild,
		  keep_for_landing_pad(rebuild, stack_unwind_limit(rebuild->stack), target));
}
