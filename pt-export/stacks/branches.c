#include "pt-export/stacks/branches.h"

#include "pt-export/stacks/fibers.h"
#include "pt-export/stacks/frames.h"
#include "pt-export/stacks/gaps.h"
#include "pt-export/stacks/unwinding.h"

/* What the function that replaces a frame inherits from it. */
#define FRAME_POSITION (FRAME_TAIL | FRAME_BASE | FRAME_UNSEEN_CALL | FRAME_NEVER_RESUMED)
/* These frames stand for no function, so a jump out of one is not a tail call. */
#define FRAME_NO_FUNCTION (FRAME_KERNEL_ENTRY | FRAME_SIGNAL | FRAME_NEW_STACK)

void branch_call(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge_action *action = &rebuild->actions.by_edge.items[edge_id];
	bool to_stub = action->kind == ACTION_CALL_STUB;

	stack_top(rebuild->stack)->call_sites |= UINT64_C(1) << action->call_site;
	frames_push(rebuild, (struct frame){ .return_address = action->return_address,
					     .function = to_stub ? 0 : action->function,
					     .label = action->label,
					     .edge = edge_id,
					     .flags = to_stub ? FRAME_STUB : 0 });
}

/* No return address is known for such a frame, so any target fits. A signal handler, for one,
 * returns to the sigreturn trampoline. */
static void return_from_unseen_call(struct rebuild *rebuild, size_t root,
				    struct code_address target)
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

static void return_mismatched(struct rebuild *rebuild, size_t root, struct code_address target)
{
	struct stack *stack = rebuild->stack;

	/* No code is known at a return probe's trampoline; the kernel resumes in the caller. */
	if (!target.function || fibers_correct_guess(rebuild, target) ||
	    unwind_to_target(rebuild, target))
		return;
	if (!in_kernel(stack, target)) {
		fibers_start(rebuild, target);
		return;
	}
	if (!(stack->frames.items[root].flags & FRAME_KERNEL_ENTRY))
		frames_pop_to(rebuild, root, 0);
	frames_push_unseen_call(rebuild, target, 0);
}

void branch_return(struct rebuild *rebuild, struct code_address target)
{
	struct stack *stack = rebuild->stack;
	size_t root = chain_root(stack->frames.items, stack->frames.count - 1);
	const struct frame *called = &stack->frames.items[root];

	if (called->flags & FRAME_BASE)
		gap_infer_caller(rebuild, target, target.address, 0);
	else if (called->flags & FRAME_UNSEEN_CALL)
		return_from_unseen_call(rebuild, root, target);
	else if (called->return_address == target.address && !(called->flags & FRAME_KERNEL_ENTRY))
		frames_pop_to(rebuild, root, 0);
	else
		return_mismatched(rebuild, root, target);
}

static uint32_t resolver_flag(const struct edge_action *action)
{
	return action->from_flags & CODE_LAZY_STUB ? FRAME_RESOLVER : 0;
}

/* The function behind a stub gets the source line of the call to the stub, and the stub's own jump
 * does not make it a tail call. */
static uint32_t label_through_stub(struct rebuild *rebuild, const struct frame *frame,
				   uint32_t location)
{
	struct labels *labels = rebuild->timeline->labels;
	const struct catalog *catalog = rebuild->catalog;
	const struct place *source = catalog_place(catalog, catalog->edges.items[frame->edge].from);
	uint32_t id = edge_actions_function_label(&rebuild->actions, location,
						  frame->flags & FRAME_TAIL ? CALL_TAIL : 0);

	if (!id || !source->file)
		return id;

	struct label label = *labels_get(labels, id);

	label.call_file = labels_add_text(labels, catalog_name(catalog, source->file));
	label.call_line = source->line;
	return labels_add(labels, label);
}

static void replace_top(struct rebuild *rebuild, const struct edge_action *action, uint32_t label)
{
	struct stack *stack = rebuild->stack;

	if (stack->frames.count == stack->floor + 1)
		gap_settle(rebuild);

	const struct frame *top = stack_top(stack);
	struct frame next = { .return_address = top->return_address,
			      .function = action->function,
			      .label = label,
			      .edge = top->edge,
			      .flags = (top->flags & FRAME_POSITION) | resolver_flag(action) };

	frames_pop_to(rebuild, stack->frames.count - 1, 0);
	frames_push(rebuild, next);
}

static void tail_call(struct rebuild *rebuild, const struct edge_action *action, uint32_t location)
{
	struct stack *stack = rebuild->stack;
	const struct frame *top = stack_top(stack);
	size_t count = stack->frames.count, root = chain_root(stack->frames.items, count - 1);
	size_t again = find_function(stack->frames.items, root, count, action->function);

	if (top->flags & FRAME_NO_FUNCTION)
		frames_push_unseen_call(rebuild, edge_actions_address(&rebuild->actions, location),
					0);
	else if (again != NO_FRAME)
		frames_pop_to(rebuild, again + 1, 0);
	else if (rebuild->options.tail_calls == TAIL_CALLS_SIBLING)
		replace_top(rebuild, action, action->label);
	else
		frames_push(rebuild, (struct frame){ .return_address = top->return_address,
						     .function = action->function,
						     .label = action->label,
						     .flags = FRAME_TAIL | resolver_flag(action) });
}

/* An indirect jump into the middle of a function. */
static void jump_far(struct rebuild *rebuild, const struct edge_action *action,
		     struct code_address target)
{
	struct stack *stack = rebuild->stack;
	const struct frame *base = &stack->frames.items[stack->floor];

	if (target.flags & CODE_COLD) {
		unwind_to_landing_pad(rebuild, target);
		return;
	}
	if (unwind_to_target(rebuild, target))
		return;
	if (!target.function || target.flags & (CODE_UNBOUNDED | CODE_GENERATED) ||
	    action->from_flags & CODE_GENERATED || in_kernel(stack, target))
		tail_call(rebuild, action, target.location);
	else if (base->label &&
		 labels_get(rebuild->timeline->labels, base->label)->flags & CALL_INFERRED)
		gap_infer_caller(rebuild, target, 0, CALL_UNWOUND);
	else
		fibers_start(rebuild, target);
}

/* True for a jump back from a cold part, or through a retpoline within one function. A base that
 * was first seen in a cold part learns its function here. */
static bool stays_in_frame(struct rebuild *rebuild, const struct edge *edge,
			   const struct edge_action *action)
{
	const struct frame *top = stack_top(rebuild->stack);

	if (action->from_flags & (CODE_STUB | CODE_COLD) && top->function == action->function)
		return true;
	if (!(action->from_flags & CODE_COLD) || action->to_flags & CODE_ENTRY ||
	    edge->flags & EDGE_INDIRECT || !(top->flags & FRAME_PENDING) ||
	    top->function != edge_actions_address(&rebuild->actions, edge->from).function)
		return false;
	frames_identify_base(rebuild, edge_actions_address(&rebuild->actions, edge->to),
			     CALL_INFERRED);
	return true;
}

void branch_jump(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	const struct edge_action *action = &rebuild->actions.by_edge.items[edge_id];
	const struct frame *top = stack_top(rebuild->stack);
	bool indirect = edge->flags & (EDGE_INDIRECT | EDGE_RETPOLINE);
	bool to_entry = action->to_flags & CODE_ENTRY;

	if (top->flags & FRAME_STUB && top->flags & FRAME_PENDING) {
		frames_identify_base(rebuild, edge_actions_address(&rebuild->actions, edge->to),
				     CALL_INFERRED);
		stack_top(rebuild->stack)->flags |= resolver_flag(action);
	} else if (top->flags & FRAME_STUB || (top->flags & FRAME_RESOLVER && indirect)) {
		replace_top(rebuild, action, label_through_stub(rebuild, top, edge->to));
	} else if (stays_in_frame(rebuild, edge, action)) {
		return;
	} else if (indirect && !to_entry) {
		jump_far(rebuild, action, edge_actions_address(&rebuild->actions, edge->to));
	} else if (!(action->to_flags & CODE_COLD)) {
		tail_call(rebuild, action, edge->to);
	}
}

void branch_switch_stacks(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	struct code_address target = edge_actions_address(&rebuild->actions, edge->to);

	/* Go's mcall calls the scheduler, on a stack that starts afresh each time. */
	if (edge->kind == EVENT_CALL) {
		fibers_start_scheduler(rebuild, target);
		return;
	}
	if (fibers_resume(rebuild, target, PARKED_ANY_RETURNS))
		return;
	/* A switch that lands on its own return address went to another fiber in the same code. */
	if (target.flags & CODE_ENTRY ||
	    stack_top(rebuild->stack)->return_address == target.address ||
	    !unwind_to_target(rebuild, target))
		fibers_start(rebuild, target);
}

void branch_unseen(struct rebuild *rebuild, struct code_address target)
{
	const struct frame *top = stack_top(rebuild->stack);

	if (top->return_address == target.address ||
	    (target.function && top->function != target.function && !(target.flags & CODE_COLD)))
		branch_return(rebuild, target);
}
