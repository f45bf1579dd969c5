/* Stack switches. The trace shows no stack pointer, so a parked stack is known only by where it
 * resumes, and many share that place. The oldest is taken as a guess. Its frames stay unannounced,
 * so that a later return can still prove it to be another. */
#include "pt-export/stacks/stack.h"

#define PARKED_STACK_LIMIT 4096
#define PARKED_FRAME_LIMIT (1 << 19)

static uint64_t filter_bit(uint64_t address)
{
	return UINT64_C(1) << hash_u64(address) % 64;
}

static struct parked_stack *take_parked(struct rebuild *rebuild, size_t index)
{
	struct parked_stack **items = rebuild->parked.items, *taken = items[index];

	memmove(&items[index], &items[index + 1],
		(--rebuild->parked.count - index) * sizeof(*items));
	rebuild->parked_frames -= taken->count;
	return taken;
}

static void add_parked(struct rebuild *rebuild, struct parked_stack *parked, bool as_oldest)
{
	if (ARRAY_PUSH(rebuild->err, &rebuild->parked, parked) < 0) {
		rebuild->failed = true;
		free(parked);
		return;
	}
	rebuild->parked_frames += parked->count;
	if (as_oldest) {
		struct parked_stack **items = rebuild->parked.items;

		memmove(&items[1], &items[0], (rebuild->parked.count - 1) * sizeof(*items));
		items[0] = parked;
	}
	while (rebuild->parked.count > PARKED_STACK_LIMIT ||
	       rebuild->parked_frames > PARKED_FRAME_LIMIT)
		free(take_parked(rebuild, 0));
}

void fibers_free(struct rebuild *rebuild)
{
	ARRAY_EACH(parked, &rebuild->parked)
		free(*parked);
	array_free(&rebuild->parked);
}

static void keep_copy(struct rebuild *rebuild)
{
	const struct stack *stack = rebuild->stack;
	size_t size = stack->frames.count * sizeof(struct frame);
	struct parked_stack *parked = malloc(sizeof(*parked) + size);

	if (!parked) {
		error_memory(rebuild->err);
		rebuild->failed = true;
		return;
	}
	*parked = (struct parked_stack){ .pid = stack->pid, .count = stack->frames.count };
	memcpy(parked->frames, stack->frames.items, size);
	ARRAY_EACH(frame, &stack->frames)
		parked->return_filter |= filter_bit(frame->return_address);
	add_parked(rebuild, parked, false);
}

/* Leaves the stack empty, with a new anchor. */
static void park(struct rebuild *rebuild)
{
	struct stack *stack = rebuild->stack;

	gap_settle(rebuild);

	bool finished = stack->frames.items[0].flags & FRAME_NEVER_RESUMED;

	if (!finished)
		keep_copy(rebuild);
	/* The function that makes the switch is over. */
	frames_pop_to(rebuild, chain_root(stack->frames.items, stack->frames.count - 1), 0);
	frames_end(rebuild, finished ? CALL_UNWOUND : CALL_PARKED);
	stack->anchor = timeline_anchor(rebuild->timeline, stack->time);
}

/* Takes over `parked`, and makes its first `count` frames the stack. */
static void take_up(struct rebuild *rebuild, struct parked_stack *parked, size_t count)
{
	struct stack *stack = rebuild->stack;

	stack->frames.count = 0;
	stack->guess = parked;
	stack->guess_resumed_at = count;
	if (!frames_reserve(rebuild, count)) {
		frames_push_base(rebuild);
		return;
	}
	for (size_t i = 0; i < count; i++) {
		struct frame frame = parked->frames[i];

		frame.label =
			labels_add_flags(rebuild->timeline->labels, frame.label, CALL_RESUMED);
		frame.flags |= FRAME_UNANNOUNCED;
		frame.inlined_at_anchor = frame.inlined;
		frames_push(rebuild, frame);
	}
}

/* How many frames of a parked stack live on if it resumes at the target; or NO_FRAME. */
static size_t frames_resumed(const struct parked_stack *parked, struct spot target,
			     enum parked_match match)
{
	if (match == PARKED_ANY_FUNCTION) {
		size_t found = find_function(parked->frames, 0, parked->count, target.function);

		return found == NO_FRAME ? NO_FRAME : found + 1;
	}
	if (!(parked->return_filter & filter_bit(target.address)))
		return NO_FRAME;
	return find_return(parked->frames, match == PARKED_TOP_RETURNS ? parked->count - 1 : 0,
			   parked->count, target.address);
}

bool fibers_resume(struct rebuild *rebuild, struct spot target, enum parked_match match)
{
	if (rebuild->stack->kernel_entry || is_kernel_address(target.address) ||
	    (match == PARKED_ANY_FUNCTION && target.flags & SPOT_ENTRY))
		return false;
	for (size_t tried = 0; tried < rebuild->parked.count; tried++) {
		/* Go recovers from a panic by parking the stack, and jumping back into it. */
		size_t i = match == PARKED_ANY_FUNCTION ? rebuild->parked.count - 1 - tried : tried;
		struct parked_stack *parked = rebuild->parked.items[i];
		size_t count = parked->pid == rebuild->stack->pid
				       ? frames_resumed(parked, target, match)
				       : NO_FRAME;

		if (count == NO_FRAME)
			continue;
		take_parked(rebuild, i);
		park(rebuild);
		take_up(rebuild, parked, count);
		return true;
	}
	return false;
}

static void start_at_entry(struct rebuild *rebuild, struct spot target, uint32_t flags)
{
	frames_push(rebuild, (struct frame){ .flags = FRAME_BASE | FRAME_NEW_STACK | flags });
	frames_push_unseen_call(rebuild, target, 0);
}

void fibers_start(struct rebuild *rebuild, struct spot target)
{
	park(rebuild);
	if (target.flags & SPOT_ENTRY) {
		start_at_entry(rebuild, target, 0);
	} else {
		frames_push_base(rebuild);
		frames_bind_base(rebuild, target, CALL_INFERRED);
	}
}

void fibers_switch(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	struct spot target = moves_spot(&rebuild->moves, edge->to);

	/* Go's mcall calls the scheduler, on a stack that starts afresh each time. */
	if (edge->kind == EVENT_CALL) {
		park(rebuild);
		start_at_entry(rebuild, target, FRAME_NEVER_RESUMED);
		return;
	}
	if (fibers_resume(rebuild, target, PARKED_ANY_RETURNS))
		return;
	/* A switch to where this one was called is to another fiber that runs the same code. */
	if (target.flags & SPOT_ENTRY ||
	    stack_top(rebuild->stack)->return_address == target.address ||
	    !branch_unwind(rebuild, target))
		fibers_start(rebuild, target);
}

/* Where `parked` has a frame that returns to the target, below the same calls that the guess
 * has been through since it resumed; or NO_FRAME. */
static size_t find_better_frame(const struct stack *stack, size_t root,
				const struct parked_stack *parked, uint64_t target)
{
	size_t passed = stack->guess_resumed_at - root;

	if (parked->pid != stack->pid || !(parked->return_filter & filter_bit(target)))
		return NO_FRAME;
	for (size_t at = find_return(parked->frames, 0, parked->count, target); at != NO_FRAME;
	     at = find_return(parked->frames, 0, at, target)) {
		size_t same = 0;

		while (same < passed && at + same + 1 < parked->count &&
		       root + same + 1 < stack->guess->count &&
		       parked->frames[at + same + 1].return_address ==
			       stack->guess->frames[root + same + 1].return_address)
			same++;
		if (same == passed)
			return at;
	}
	return NO_FRAME;
}

bool fibers_correct_guess(struct rebuild *rebuild, struct spot target)
{
	struct stack *stack = rebuild->stack;
	size_t root = chain_root(stack->frames.items, stack->frames.count - 1);
	struct parked_stack *wrong = stack->guess, *better = NULL;
	size_t count = NO_FRAME;

	if (!wrong || root >= stack->guess_resumed_at ||
	    !(stack->frames.items[root].flags & FRAME_UNANNOUNCED))
		return false;
	for (size_t i = 0; !better && i < rebuild->parked.count; i++) {
		count = find_better_frame(stack, root, rebuild->parked.items[i], target.address);
		if (count != NO_FRAME)
			better = take_parked(rebuild, i);
	}

	size_t passed = stack->guess_resumed_at - root;

	frames_pop_to(rebuild, root, 0);
	stack->frames.count = stack->kernel_entry = stack->transaction.count = 0;
	stack->guess = NULL;
	add_parked(rebuild, wrong, true);
	if (better) {
		take_up(rebuild, better, count);
		stack->guess_resumed_at = count + passed;
	} else {
		frames_push_base(rebuild);
		frames_bind_base(rebuild, target, CALL_INFERRED);
	}
	return true;
}
