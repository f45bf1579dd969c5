#include "pt-export/stacks/branches.h"

#include "pt-export/stacks/effects.h"
#include "pt-export/stacks/fibers.h"
#include "pt-export/stacks/frames.h"
#include "pt-export/stacks/gaps.h"
#include "pt-export/stacks/jit.h"
#include "pt-export/stacks/unwinding.h"

/* The most bytes that a split-stack prologue puts between its call and the function's body. */
#define REENTRY_DISTANCE 8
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

/* With split stacks, a function calls a helper that makes a new segment, and the helper calls the
 * rest of the function, just after its own return address. That is still the first call. */
static bool reenters_caller(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge_action *action = &rebuild->actions.by_edge.items[edge_id];
	struct endpoint target =
		edge_actions_address(&rebuild->actions, rebuild->catalog->edges.items[edge_id].to);
	struct stack *stack = rebuild->stack;
	size_t root = chain_root(stack->frames.items, stack->frames.count - 1);
	const struct frame *helper = &stack->frames.items[root];

	if (helper->flags & ~FRAME_PENDING || helper[-1].function != target.function ||
	    target.address - helper->return_address > REENTRY_DISTANCE)
		return false;
	frames_hide_chain(rebuild, root);
	frames_push(rebuild, (struct frame){ .return_address = action->return_address,
					     .function = target.function,
					     .edge = edge_id,
					     .flags = FRAME_HIDDEN });
	return true;
}

void branch_call_unusual(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	const struct edge_action *action = &rebuild->actions.by_edge.items[edge_id];

	rebuild->stack->rebuilt_frames += !!(action->to_flags & CODE_REBUILDS_FRAME);
	if (action->from_flags & CODE_SEARCHES_FRAMES)
		unwind_count_search(rebuild, edge_id);
	if (edge->flags & EDGE_ACTS_AS_CALL)
		frames_push_unseen_call(rebuild, edge_actions_address(&rebuild->actions, edge->to),
					0);
	else if (!reenters_caller(rebuild, edge_id))
		branch_call(rebuild, edge_id);
}

/* Returns from a frame whose call was not seen. It has no known return address, so any target fits.
 * A signal handler, for one, returns to the sigreturn trampoline. */
static void return_from_unseen_call(struct rebuild *rebuild, size_t root, struct endpoint target)
{
	struct stack *stack = rebuild->stack;

	frames_pop_to(rebuild, root, 0);

	const struct frame *top = stack_top(stack);

	/* Go's preemption makes the interrupted code call a function. */
	if (top->flags & FRAME_SIGNAL && top->return_address == target.address)
		frames_pop_to(rebuild, root - 1, 0);
	else if (top->flags & FRAME_NEW_STACK &&
		 !fibers_resume_below(rebuild, target, PARKED_TOP_RETURNS))
		stack_top(stack)->flags |= FRAME_NEVER_RESUMED;
}

static void return_mismatched(struct rebuild *rebuild, size_t root, struct endpoint target)
{
	struct stack *stack = rebuild->stack;

	/* No code is known at a return probe's trampoline; the kernel resumes in the caller. */
	if (!target.function || fibers_correct_guess(rebuild, target))
		return;
	if (target.flags & CODE_JIT && !in_kernel(stack, target)) {
		jit_return_mismatched(rebuild, root, target);
		return;
	}
	if (unwind_to_target(rebuild, target))
		return;
	if (!in_kernel(stack, target)) {
		fibers_start(rebuild, target);
		return;
	}
	if (!(stack->frames.items[root].flags & FRAME_KERNEL_ENTRY))
		frames_pop_to(rebuild, root, 0);
	frames_push_unseen_call(rebuild, target, 0);
}

void branch_return(struct rebuild *rebuild, struct endpoint target)
{
	struct stack *stack = rebuild->stack;
	size_t root = chain_root(stack->frames.items, stack->frames.count - 1);

	while ((stack->frames.items[root].flags & (FRAME_CONTINUATION | FRAME_BASE)) ==
	       FRAME_CONTINUATION) {
		if (!jit_return_from_continuation(rebuild, root, target))
			return;
		root = chain_root(stack->frames.items, root - 1);
	}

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

void branch_return_unusual(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	struct endpoint target = edge_actions_address(&rebuild->actions, edge->to);
	struct stack *stack = rebuild->stack;
	size_t root = chain_root(stack->frames.items, stack->frames.count - 1);
	const struct frame *called = &stack->frames.items[root];

	if (edge->kind == EVENT_RETURN)
		jit_deoptimize(rebuild, target);
	else if (edge->flags & EDGE_UNWINDS && called->flags & FRAME_BASE)
		gap_infer_caller(rebuild, target, 0, CALL_UNWOUND);
	else if (!(edge->flags & EDGE_UNWINDS) &&
		 (called->flags & (FRAME_BASE | FRAME_CONTINUATION | FRAME_UNSEEN_CALL |
				   FRAME_NO_FUNCTION) ||
		  called->return_address == target.address))
		branch_return(rebuild, target);
	else
		frames_pop_to(rebuild, root, CALL_UNWOUND);
}

/* The PLT's header leads to the dynamic linker, directly or through a retpoline. */
static uint32_t resolver_flag(const struct frame *top, const struct edge_action *action)
{
	return action->from_flags & CODE_LAZY_STUB || top->flags & FRAME_PAST_PLT_HEADER
		       ? FRAME_RESOLVER
		       : 0;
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
	gap_replace_top(rebuild, action->function, label,
			resolver_flag(stack_top(rebuild->stack), action));
}

/* Closes frames down to `function`, if it is in the top chain of tail calls. Otherwise returns
 * false and changes nothing. */
static bool return_to_chain(struct rebuild *rebuild, uint32_t function)
{
	const frame_list *frames = &rebuild->stack->frames;
	size_t found = find_function(frames->items, chain_root(frames->items, frames->count - 1),
				     frames->count, function);

	if (found != NO_FRAME)
		frames_pop_to(rebuild, found + 1, 0);
	return found != NO_FRAME;
}

static void tail_call(struct rebuild *rebuild, const struct edge_action *action, uint32_t location)
{
	struct stack *stack = rebuild->stack;
	struct frame *top = stack_top(stack);
	uint32_t flags = FRAME_TAIL | resolver_flag(top, action);

	if (top->flags & FRAME_NO_FUNCTION) {
		frames_push_unseen_call(rebuild, edge_actions_address(&rebuild->actions, location),
					0);
	} else if (return_to_chain(rebuild, action->function)) {
		if (action->to_flags & CODE_ENTRY)
			replace_top(rebuild, action, action->label);
	} else if (rebuild->options.tail_calls == TAIL_CALLS_SIBLING) {
		replace_top(rebuild, action, action->label);
	} else {
		top->flags &= ~FRAME_PAST_PLT_HEADER;
		frames_push(rebuild, (struct frame){ .return_address = top->return_address,
						     .function = action->function,
						     .label = action->label,
						     .flags = flags });
	}
}

/* The target runs in some open frame, but is not that frame's function. The first return into an
 * open frame will show which. */
static void land_in_unknown_frame(struct rebuild *rebuild, struct endpoint target)
{
	gap_doubt_unwound(rebuild);
	frames_identify_base(rebuild, target, CALL_RESUMED);
}

/* For a target in no open frame: whether an earlier call returned there, in a function that has
 * since ended. A wrapper around setjmp is entered again in this way. */
static bool has_returned(const struct rebuild *rebuild, struct endpoint target)
{
	return edge_actions_call_site_bit(&rebuild->actions, target);
}

static bool land_by_search(struct rebuild *rebuild, const struct edge_action *action,
			   struct endpoint target)
{
	if (unwind_to_landing_pad(rebuild, target))
		return true;
	if (!unwind_searched_frames(rebuild))
		return false;
	if (!return_to_chain(rebuild, target.function) && !(target.flags & CODE_COLD))
		tail_call(rebuild, action, target.location);
	return true;
}

/* An indirect jump into the middle of a function, or out of an unwinder. */
static void jump_far(struct rebuild *rebuild, const struct edge *edge,
		     const struct edge_action *action)
{
	struct endpoint target = edge_actions_address(&rebuild->actions, edge->to);
	struct stack *stack = rebuild->stack;
	const struct frame *base = &stack->frames.items[stack->floor];
	bool unwinds = edge->flags & EDGE_ACTS_AS_RETURN;
	bool has_unknown_callers =
		base->label &&
		labels_get(rebuild->timeline->labels, base->label)->flags & CALL_INFERRED;

	if (unwinds && action->from_flags & CODE_SEARCHES_FRAMES &&
	    land_by_search(rebuild, action, target))
		return;
	if (target.flags & CODE_COLD) {
		if (!unwind_to_landing_pad(rebuild, target))
			return_to_chain(rebuild, target.function);
		return;
	}
	if (unwind_to_target(rebuild, target))
		return;
	if (!target.function || in_kernel(stack, target) ||
	    (!unwinds && (target.flags & (CODE_UNBOUNDED | CODE_GENERATED) ||
			  action->from_flags & CODE_GENERATED)))
		tail_call(rebuild, action, target.location);
	else if (has_unknown_callers && !(target.flags & CODE_ENTRY) &&
		 !has_returned(rebuild, target))
		gap_infer_caller(rebuild, target, 0, CALL_UNWOUND);
	else if (unwinds || has_returned(rebuild, target))
		land_in_unknown_frame(rebuild, target);
	else
		fibers_start(rebuild, target);
}

/* True for a jump back from a cold part, or through a retpoline within one function. A base that
 * was first seen in a cold part learns its function here. */
static bool stays_in_frame(struct rebuild *rebuild, const struct edge *edge,
			   const struct edge_action *action)
{
	const struct frame *top = stack_top(rebuild->stack);

	if (top->function == action->function &&
	    (action->from_flags & CODE_COLD ||
	     (action->from_flags & CODE_STUB && !(action->to_flags & CODE_ENTRY))))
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

	if (action->to_flags & CODE_STUB) {
		stack_top(rebuild->stack)->flags |= FRAME_PAST_PLT_HEADER;
	} else if (top->flags & FRAME_STUB && top->flags & FRAME_PENDING) {
		frames_identify_base(rebuild, edge_actions_address(&rebuild->actions, edge->to),
				     CALL_INFERRED);
		stack_top(rebuild->stack)->flags |= resolver_flag(top, action);
		stack_top(rebuild->stack)->flags &= ~FRAME_PAST_PLT_HEADER;
	} else if (top->flags & FRAME_STUB || (top->flags & FRAME_RESOLVER && indirect)) {
		replace_top(rebuild, action, label_through_stub(rebuild, top, edge->to));
	} else if (indirect && action->from_flags & CODE_THROWS) {
		jit_catch(rebuild, edge_actions_address(&rebuild->actions, edge->to));
	} else if (indirect && action->from_flags & CODE_RESUMES && !to_entry) {
		branch_return(rebuild, edge_actions_address(&rebuild->actions, edge->to));
	} else if (stays_in_frame(rebuild, edge, action) ||
		   (indirect && jit_dispatch(rebuild, edge_id))) {
		return;
	} else if ((indirect && !to_entry) || edge->flags & EDGE_ACTS_AS_RETURN) {
		jump_far(rebuild, edge, action);
	} else if (!(action->to_flags & CODE_COLD)) {
		tail_call(rebuild, action, edge->to);
	} else {
		/* Stripped assembly passes for a cold part if its unwind entry starts inside a
		 * frame. */
		return_to_chain(rebuild, action->function);
	}
}

static void switch_stacks(struct rebuild *rebuild, const struct edge *edge)
{
	struct endpoint target = edge_actions_address(&rebuild->actions, edge->to);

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

void branch_switch_stacks(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	const struct edge_action *action = &rebuild->actions.by_edge.items[edge_id];
	struct stack *stack = rebuild->stack;

	stack->switching = stack->last_named;
	if (edge->flags & EDGE_SWITCHES) {
		fibers_switch_by_name(rebuild);
		/* A function flagged FUNCTION_PARKS_CALLERS switches stacks only if Go's mcall has
		 * not done so already, as after a stack check. */
	} else if (!action->effect && edge->kind == EVENT_CALL && !(edge->flags & EDGE_INDIRECT) &&
		   stack->frames.items[0].flags & FRAME_NEVER_RESUMED) {
		branch_call(rebuild, edge_id);
	} else if (!action->effect) {
		switch_stacks(rebuild, edge);
	} else if (effects_follow(rebuild, edge_id)) {
		if (edge->kind == EVENT_CALL)
			branch_call(rebuild, edge_id);
		else
			tail_call(rebuild, action, edge->to);
	}
	stack->switching = stack->last_named = (struct stack_names){ 0 };
}

void branch_unseen(struct rebuild *rebuild, struct endpoint target)
{
	const struct frame *top = stack_top(rebuild->stack);

	if (top->return_address == target.address ||
	    (target.function && top->function != target.function && !(target.flags & CODE_COLD)))
		branch_return(rebuild, target);
}
