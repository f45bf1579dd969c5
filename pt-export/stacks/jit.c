#include "pt-export/stacks/jit.h"

#include "pt-export/stacks/frames.h"
#include "pt-export/stacks/gaps.h"
#include "pt-export/stacks/unwinding.h"

static bool is_jit_frame(const struct rebuild *rebuild, const struct frame *frame)
{
	return edge_actions_is_jit(&rebuild->actions, frame->function);
}

bool jit_dispatch(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	const struct edge_action *action = &rebuild->actions.by_edge.items[edge_id];
	struct stack *stack = rebuild->stack;
	const struct frame *frames = stack->frames.items;
	size_t first = stack->frames.count - 1;
	/* From the interpreter, only OSR goes into a method without a call. */
	uint32_t call_flags = action->from_flags & CODE_INTERPRETER ? CALL_RESUMED : 0;

	if (!(action->from_flags & action->to_flags & CODE_JIT) ||
	    !(call_flags || action->to_flags & (CODE_ENTRY | CODE_NEAR_ENTRY | CODE_UNBOUNDED |
						CODE_INTERPRETER)) ||
	    !is_jit_frame(rebuild, &frames[first]))
		return false;
	while (frames[first].flags & FRAME_TAIL && is_jit_frame(rebuild, &frames[first - 1]))
		first--;
	frames_pop_to(rebuild, first + 1, 0);
	/* A function that called the compiler comes back to itself, and its call continues. */
	if (frames[first].function == action->function && action->from_function != action->function)
		return true;
	if (frames[first].flags & FRAME_TAIL)
		call_flags |= CALL_TAIL;
	gap_replace_top(rebuild, action->function,
			edge_actions_function_label(&rebuild->actions, edge->to, call_flags), 0);
	return true;
}

/* The top frame goes on at the target. */
static void continue_at(struct rebuild *rebuild, struct endpoint target, uint32_t call_flags)
{
	struct frame *top = stack_top(rebuild->stack);

	if (top->function == target.function ||
	    (top->flags & FRAME_UNIDENTIFIED && gap_resume_in_doubted(rebuild, target)))
		return;
	/* Code with no name may or may not still be the frame's own function. */
	if (target.flags & CODE_UNBOUNDED && !(top->flags & FRAME_UNIDENTIFIED))
		top->flags |= FRAME_UNCERTAIN;
	else
		frames_push(rebuild, (struct frame){ .function = target.function,
						     .label = edge_actions_function_label(
							     &rebuild->actions, target.location,
							     CALL_RESUMED | call_flags),
						     .flags = FRAME_CONTINUATION |
							      (target.flags & CODE_ENTRY
								       ? 0
								       : FRAME_REST_OF_FUNCTION) });
}

void jit_return_mismatched(struct rebuild *rebuild, size_t root, struct endpoint target)
{
	struct stack *stack = rebuild->stack;

	if (stack->frames.items[root - 1].function == target.function) {
		frames_pop_to(rebuild, root, 0);
	} else if (!unwind_to_target(rebuild, target)) {
		frames_pop_to(rebuild, root, 0);
		/* A return into the runtime's own code continues the call. Compiled code may belong
		 * to another fiber, so that is uncertain. */
		continue_at(rebuild, target, target.flags & CODE_GENERATED ? CALL_UNCERTAIN : 0);
	}
}

bool jit_return_from_continuation(struct rebuild *rebuild, size_t root, struct endpoint target)
{
	const struct frame *frames = rebuild->stack->frames.items;
	const struct frame *call = &frames[chain_root(frames, root - 1)];
	bool ends_call = call->return_address == target.address || !(target.flags & CODE_JIT);

	/* The frame of an inlined caller is resumed at the entry of a builtin. */
	if (call->flags & (FRAME_BASE | FRAME_UNSEEN_CALL | FRAME_CONTINUATION))
		ends_call |=
			frames[root].flags & FRAME_REST_OF_FUNCTION && !(target.flags & CODE_ENTRY);
	frames_pop_to(rebuild, root, 0);
	if (!ends_call)
		continue_at(rebuild, target, 0);
	return ends_call;
}

void jit_catch(struct rebuild *rebuild, struct endpoint target)
{
	gap_doubt_unwound(rebuild);
	continue_at(rebuild, target, 0);
}

void jit_deoptimize(struct rebuild *rebuild, struct endpoint interpreter)
{
	struct stack *stack = rebuild->stack;
	size_t count = stack->rebuilt_frames;

	stack->rebuilt_frames = 0;
	if (stack->frames.count - 1 == stack->floor)
		gap_infer_caller(rebuild, interpreter, 0, 0);
	else
		frames_pop_to(rebuild, stack->frames.count - 1, 0);
	/* Without libjvm's symbols, the next return may be that of an inlined method. */
	if (!count)
		stack_top(stack)->flags |= FRAME_UNCERTAIN;
	for (; count > 1 && frames_reserve(rebuild, stack->frames.count); count--)
		frames_push_unseen_call(rebuild, interpreter, CALL_RESUMED);
}
