#include "pt-export/stacks/unwinding.h"

#include "pt-export/stacks/fibers.h"
#include "pt-export/stacks/frames.h"

/* What a search of the stack looks for in a frame. */
enum evidence {
	BY_LANDING_PAD,
	BY_RETURN_ADDRESS,
	BY_FUNCTION,
	EVIDENCE_COUNT
};

static size_t test_frame(const struct rebuild *rebuild, size_t index, enum evidence evidence,
			 struct endpoint target)
{
	const struct frame *frames = rebuild->stack->frames.items;

	if (evidence == BY_LANDING_PAD)
		return find_landing_pad(rebuild->catalog, frames, index, index + 1, target.address);
	if (evidence == BY_RETURN_ADDRESS)
		return find_return(frames, index, index + 1, target.address);
	return find_function(frames, index, index + 1, target.function);
}

/* The innermost frame from `lowest` up that fits, or NO_FRAME.
 *
 * A search that succeeds pays for itself, since the frames that it passes are closed. One that
 * fails would cost the whole depth at every longjmp. So searches are numbered, and a frame keeps
 * the number of the first that passed it. A search stops at the frames that were there already when
 * the same search last failed. */
static size_t search(struct rebuild *rebuild, size_t lowest, enum evidence evidence,
		     struct endpoint target)
{
	struct stack *stack = rebuild->stack;
	uint64_t key = ((uint64_t)stack->track << 32 | target.location) * EVIDENCE_COUNT + evidence;
	uint64_t last_failure = map_get(&rebuild->failed_searches, key);

	rebuild->search_count++;
	for (size_t i = stack->frames.count; i--;) {
		struct frame *frame = &stack->frames.items[i];

		if (frame->first_search && frame->first_search <= last_failure)
			break;

		size_t found = test_frame(rebuild, i, evidence, target);

		if (found != NO_FRAME)
			return i >= lowest ? found : NO_FRAME;
		frame->first_search = frame->first_search ?: rebuild->search_count;
	}
	if (map_put(rebuild->err, &rebuild->failed_searches, key, rebuild->search_count) < 0)
		rebuild->failed = true;
	return NO_FRAME;
}

/* longjmp goes to where a call of setjmp once returned. Finds the innermost frame of the target's
 * function that has made that call, from `innermost` down; or NO_FRAME. */
static size_t find_earlier_call(const struct rebuild *rebuild, size_t lowest, size_t innermost,
				struct endpoint target)
{
	const struct frame *frames = rebuild->stack->frames.items;
	uint64_t bit = edge_actions_call_site_bit(&rebuild->actions, target);

	for (size_t i = innermost + 1; bit && i-- > lowest;)
		if (frames[i].function == target.function && frames[i].call_sites & bit)
			return i;
	return NO_FRAME;
}

/* Closes the frame at `index`, if there is one, and all above it. */
static bool unwind(struct rebuild *rebuild, size_t index)
{
	if (index == NO_FRAME)
		return false;
	frames_pop_to(rebuild, index, CALL_UNWOUND);
	return true;
}

static bool unwind_into(struct rebuild *rebuild, size_t index)
{
	return index != NO_FRAME && unwind(rebuild, index + 1);
}

bool unwind_to_landing_pad(struct rebuild *rebuild, struct endpoint target)
{
	size_t lowest = stack_unwind_limit(rebuild->stack);

	return unwind(rebuild, search(rebuild, lowest + 1, BY_LANDING_PAD, target)) ||
	       fibers_resume_below(rebuild, target, PARKED_LANDING_PAD);
}

/* Tries the evidence from the strongest to the weakest. */
bool unwind_to_target(struct rebuild *rebuild, struct endpoint target)
{
	size_t lowest = stack_unwind_limit(rebuild->stack);

	if (unwind_to_landing_pad(rebuild, target) ||
	    fibers_resume(rebuild, target, PARKED_TOP_RETURNS) ||
	    unwind(rebuild, search(rebuild, lowest + 1, BY_RETURN_ADDRESS, target)))
		return true;

	size_t innermost = search(rebuild, lowest, BY_FUNCTION, target);

	return (innermost != NO_FRAME &&
		unwind_into(rebuild, find_earlier_call(rebuild, lowest, innermost, target))) ||
	       fibers_resume(rebuild, target, PARKED_ANY_RETURNS) ||
	       unwind_into(rebuild, innermost) ||
	       fibers_resume(rebuild, target, PARKED_ANY_FUNCTION);
}

void unwind_count_search(struct rebuild *rebuild, uint32_t edge_id)
{
	struct handler_search *search = &rebuild->stack->handler_search;
	uint8_t call_site = rebuild->actions.by_edge.items[edge_id].call_site;

	if (!stack_top(rebuild->stack)->call_sites)
		*search = (struct handler_search){ 0 };
	search->most_calls = max_u64(search->most_calls, ++search->calls[call_site]);
	if (rebuild->catalog->edges.items[edge_id].flags & EDGE_INDIRECT)
		search->frames = search->most_calls;
}

bool unwind_searched_frames(struct rebuild *rebuild)
{
	struct stack *stack = rebuild->stack;
	const struct frame *frames = stack->frames.items;
	size_t lowest = stack_unwind_limit(stack), index = stack->frames.count;
	uint32_t count = stack->handler_search.frames;

	/* If the unwinder's own frame is inferred, the start of its search was not seen. */
	if (!count || stack_top(stack)->flags & FRAME_PENDING)
		return false;
	/* A chain of tail calls is one frame to the unwinder. The unwinder's own frame is the first
	 * to go. */
	for (; count && index > lowest; count--)
		index = chain_root(frames, index - 1);
	return index > lowest && unwind(rebuild, index);
}
