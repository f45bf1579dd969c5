/* Returns and jumps: tail calls, stubs, cold parts and unwinding. */
#include "pt-export/stacks/stack.h"

/* What the function that replaces a frame inherits from it. */
#define FRAME_POSITION (FRAME_TAIL | FRAME_BASE | FRAME_UNSEEN_CALL | FRAME_NEVER_RESUMED)
/* No code runs in such a frame, so nothing can be its tail call. */
#define FRAME_NO_FUNCTION (FRAME_KERNEL_ENTRY | FRAME_SIGNAL | FRAME_NEW_STACK)

size_t find_return(const struct frame *frames, size_t lowest, size_t count, uint64_t address)
{
	for (size_t i = count; address && i-- > lowest;)
		if (frames[i].return_address == address && !(frames[i].flags & FRAME_KERNEL_ENTRY))
			return chain_root(frames, i);
	return NO_FRAME;
}

size_t find_function(const struct frame *frames, size_t lowest, size_t count, uint32_t function)
{
	for (size_t i = count; function && i-- > lowest;)
		if (frames[i].function == function)
			return i;
	return NO_FRAME;
}

/* These three return how many frames to keep, or NO_FRAME. */

static size_t keep_for_landing_pad(const struct rebuild *rebuild, size_t lowest, struct spot target)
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
				    struct spot target)
{
	const frame_list *frames = &rebuild->stack->frames;
	uint64_t bit = moves_call_site_bit(&rebuild->moves, target);

	for (size_t i = frames->count; bit && i-- > lowest;)
		if (frames->items[i].function == target.function &&
		    frames->items[i].call_sites & bit)
			return i + 1;
	return NO_FRAME;
}

static size_t keep_for_function(const struct rebuild *rebuild, size_t lowest, struct spot target)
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

bool branch_unwind(struct rebuild *rebuild, struct spot target)
{
	const frame_list *frames = &rebuild->stack->frames;
	size_t lowest = kernel_innermost_entry(rebuild->stack);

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

/* A frame without a seen call returns wherever it likes: a handler, to the sigreturn trampoline. */
static void return_from_unseen_call(struct rebuild *rebuild, size_t root, struct spot target)
{
	struct stack *stack = rebuild->stack;

	frames_pop_to(rebuild, root, 0);

	struct frame *top = stack_top(stack);

	if (top->flags & FRAME_NEW_STACK)
		top->flags |= FRAME_NEVER_RESUMED;
	/* Go's preemption makes the interrupted code call a function. */
	if (top->flags & FRAME_SIGNAL && top->return_address == target.address)
		frames_pop_to(rebuild, root - 1, 0);
}

static bool in_kernel(const struct stack *stack, struct spot target)
{
	return stack->kernel_entry || is_kernel_address(target.address);
}

static void return_astray(struct rebuild *rebuild, size_t root, struct spot target)
{
	struct stack *stack = rebuild->stack;

	/* No code is known at a return probe's trampoline; the kernel resumes in the caller. */
	if (!target.function || fibers_correct_guess(rebuild, target) ||
	    branch_unwind(rebuild, target))
		return;
	if (!in_kernel(stack, target)) {
		fibers_start(rebuild, target);
		return;
	}
	if (!(stack->frames.items[root].flags & FRAME_KERNEL_ENTRY))
		frames_pop_to(rebuild, root, 0);
	frames_push_unseen_call(rebuild, target, 0);
}

void branch_return(struct rebuild *rebuild, struct spot target)
{
	struct stack *stack = rebuild->stack;
	size_t root = chain_root(stack->frames.items, stack->frames.count - 1);
	const struct frame *called = &stack->frames.items[root];

	if (called->flags & FRAME_BASE)
		frames_infer_caller(rebuild, target, target.address, 0);
	else if (called->flags & FRAME_UNSEEN_CALL)
		return_from_unseen_call(rebuild, root, target);
	else if (called->return_address == target.address && !(called->flags & FRAME_KERNEL_ENTRY))
		frames_pop_to(rebuild, root, 0);
	else
		return_astray(rebuild, root, target);
}

static uint32_t resolver_flag(const struct move *move)
{
	return move->from_flags & SPOT_LAZY_STUB ? FRAME_RESOLVER : 0;
}

/* A call through a stub has the line of that call, and is no tail call. */
static uint32_t label_through_stub(struct rebuild *rebuild, const struct frame *frame,
				   uint32_t location)
{
	struct labels *labels = rebuild->timeline->labels;
	const struct catalog *catalog = rebuild->catalog;
	const struct place *site = catalog_place(catalog, catalog->edges.items[frame->edge].from);
	uint32_t id = moves_function_label(&rebuild->moves, location,
					   frame->flags & FRAME_TAIL ? CALL_TAIL : 0);

	if (!id || !site->file)
		return id;

	struct label label = *labels_get(labels, id);

	label.call_file = labels_add_text(labels, catalog_name(catalog, site->file));
	label.call_line = site->line;
	return labels_add(labels, label);
}

static void replace_top(struct rebuild *rebuild, const struct move *move, uint32_t label)
{
	struct stack *stack = rebuild->stack;

	if (stack->frames.count == stack->floor + 1)
		gap_settle(rebuild);

	const struct frame *top = stack_top(stack);
	struct frame next = { .return_address = top->return_address,
			      .function = move->function,
			      .label = label,
			      .edge = top->edge,
			      .flags = (top->flags & FRAME_POSITION) | resolver_flag(move) };

	frames_pop_to(rebuild, stack->frames.count - 1, 0);
	frames_push(rebuild, next);
}

static void tail_call(struct rebuild *rebuild, const struct move *move, uint32_t location)
{
	struct stack *stack = rebuild->stack;
	const struct frame *top = stack_top(stack);
	size_t count = stack->frames.count, root = chain_root(stack->frames.items, count - 1);
	size_t again = find_function(stack->frames.items, root, count, move->function);

	if (top->flags & FRAME_NO_FUNCTION)
		frames_push_unseen_call(rebuild, moves_spot(&rebuild->moves, location), 0);
	else if (again != NO_FRAME)
		frames_pop_to(rebuild, again + 1, 0);
	else if (rebuild->options.tail_calls == TAIL_CALLS_SIBLING)
		replace_top(rebuild, move, move->label);
	else
		frames_push(rebuild, (struct frame){ .return_address = top->return_address,
						     .function = move->function,
						     .label = move->label,
						     .flags = FRAME_TAIL | resolver_flag(move) });
}

/* An indirect jump into the middle of a function. */
static void jump_far(struct rebuild *rebuild, const struct move *move, struct spot target)
{
	struct stack *stack = rebuild->stack;
	const struct frame *base = &stack->frames.items[stack->floor];

	if (target.flags & SPOT_COLD) {
		unwind_to(rebuild,
			  keep_for_landing_pad(rebuild, kernel_innermost_entry(stack), target));
		return;
	}
	if (branch_unwind(rebuild, target))
		return;
	if (!target.function || target.flags & (SPOT_UNBOUNDED | SPOT_GENERATED) ||
	    move->from_flags & SPOT_GENERATED || in_kernel(stack, target))
		tail_call(rebuild, move, target.location);
	else if (base->label &&
		 labels_get(rebuild->timeline->labels, base->label)->flags & CALL_INFERRED)
		frames_infer_caller(rebuild, target, 0, CALL_UNWOUND);
	else
		fibers_start(rebuild, target);
}

/* True for a jump back from a cold part, or through a retpoline within one function. A base that
 * was first seen in a cold part learns its function here. */
static bool stays_in_frame(struct rebuild *rebuild, const struct edge *edge,
			   const struct move *move)
{
	const struct frame *top = stack_top(rebuild->stack);

	if (move->from_flags & (SPOT_STUB | SPOT_COLD) && top->function == move->function)
		return true;
	if (!(move->from_flags & SPOT_COLD) || move->to_flags & SPOT_ENTRY ||
	    edge->flags & EDGE_INDIRECT || !(top->flags & FRAME_UNANNOUNCED) ||
	    top->function != moves_spot(&rebuild->moves, edge->from).function)
		return false;
	frames_bind_base(rebuild, moves_spot(&rebuild->moves, edge->to), CALL_INFERRED);
	return true;
}

void branch_jump(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	const struct move *move = &rebuild->moves.by_edge.items[edge_id];
	const struct frame *top = stack_top(rebuild->stack);
	bool indirect = edge->flags & (EDGE_INDIRECT | EDGE_RETPOLINE);
	bool to_entry = move->to_flags & SPOT_ENTRY;

	if (top->flags & FRAME_STUB && top->flags & FRAME_UNANNOUNCED) {
		frames_bind_base(rebuild, moves_spot(&rebuild->moves, edge->to), CALL_INFERRED);
		stack_top(rebuild->stack)->flags |= resolver_flag(move);
	} else if (top->flags & FRAME_STUB || (top->flags & FRAME_RESOLVER && indirect)) {
		replace_top(rebuild, move, label_through_stub(rebuild, top, edge->to));
	} else if (stays_in_frame(rebuild, edge, move)) {
		return;
	} else if (indirect && !to_entry) {
		jump_far(rebuild, move, moves_spot(&rebuild->moves, edge->to));
	} else if (!(move->to_flags & SPOT_COLD)) {
		tail_call(rebuild, move, edge->to);
	}
}
