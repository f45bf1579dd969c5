#include "pt-export/stacks/frames.h"

/* One event pushes at most this many frames, unless it reserves more. */
#define SPARE_FRAMES 8

bool frames_reserve(struct rebuild *rebuild, size_t count)
{
	struct stack *stack = rebuild->stack;

	if (count > STACK_DEPTH_LIMIT) {
		refuse_deep_stack(rebuild->err, rebuild->timeline->tracks.items[stack->track].tid);
		rebuild->failed = true;
	} else if (ARRAY_RESERVE(rebuild->err, &stack->frames, count + SPARE_FRAMES) < 0) {
		rebuild->failed = true;
	}
	return !rebuild->failed;
}

void frames_push(struct rebuild *rebuild, struct frame frame)
{
	struct stack *stack = rebuild->stack;

	if (frame.flags & FRAME_KERNEL_ENTRY && !stack->kernel_entry)
		stack->kernel_entry = stack->frames.count;
	frame.first_search = 0;
	stack->frames.items[stack->frames.count++] = frame;
	if (frame.label && !(frame.flags & FRAME_PENDING))
		timeline_enter(rebuild->timeline, stack->time, frame.label);
}

void frames_push_unseen_call(struct rebuild *rebuild, struct endpoint code, uint32_t call_flags)
{
	struct frame frame = { .function = code.function, .flags = FRAME_UNSEEN_CALL };

	if (code.flags & CODE_STUB)
		frame.flags |= FRAME_STUB;
	else
		frame.label =
			edge_actions_function_label(&rebuild->actions, code.location, call_flags);
	frames_push(rebuild, frame);
}

static uint32_t outer_of(const struct rebuild *rebuild, uint32_t inlined)
{
	return rebuild->catalog->inlined_calls.items[inlined].outer;
}

size_t inlined_depth(const struct rebuild *rebuild, uint32_t inlined)
{
	size_t depth = 0;

	for (; inlined; inlined = outer_of(rebuild, inlined))
		depth++;
	return depth;
}

static void insert_entry(struct rebuild *rebuild, uint64_t anchor, uint32_t label)
{
	if (label)
		timeline_insert(rebuild->timeline, anchor, STEP_ENTER, label);
}

void frames_write_entry(struct rebuild *rebuild, const struct frame *frame, uint64_t anchor)
{
	for (uint32_t at = frame->inlined_at_anchor; at; at = outer_of(rebuild, at))
		insert_entry(rebuild, anchor,
			     labels_add_flags(rebuild->timeline->labels,
					      edge_actions_inlined_label(&rebuild->actions, at),
					      CALL_RESUMED));
	insert_entry(rebuild, anchor, frame->label);
}

void frames_pop_to(struct rebuild *rebuild, size_t count, uint32_t call_flags)
{
	struct stack *stack = rebuild->stack;

	while (stack->frames.count > count) {
		const struct frame *frame = &stack->frames.items[--stack->frames.count];

		for (uint32_t at = frame->inlined; at; at = outer_of(rebuild, at))
			timeline_leave(rebuild->timeline, stack->time, call_flags);
		if (frame->flags & FRAME_PENDING)
			frames_write_entry(rebuild, frame,
					   stack->floor ? stack->doubt.after_gap : stack->anchor);
		if (frame->label)
			timeline_leave(
				rebuild->timeline, stack->time,
				call_flags | (frame->flags & FRAME_UNCERTAIN ? CALL_UNCERTAIN : 0));
	}
	if (stack->kernel_entry >= stack->frames.count)
		stack->kernel_entry = 0;
}

void frames_hide_chain(struct rebuild *rebuild, size_t root)
{
	struct frame hidden = rebuild->stack->frames.items[root];

	frames_pop_to(rebuild, root, 0);
	frames_push(rebuild, (struct frame){ .return_address = hidden.return_address,
					     .function = hidden.function,
					     .edge = hidden.edge,
					     .flags = FRAME_HIDDEN });
}

void frames_push_base(struct rebuild *rebuild)
{
	frames_push(rebuild,
		    (struct frame){ .flags = FRAME_BASE | FRAME_PENDING | FRAME_UNIDENTIFIED });
}

void frames_identify_base(struct rebuild *rebuild, struct endpoint code, uint32_t call_flags)
{
	struct frame *base = stack_top(rebuild->stack);

	if (!code.location)
		return;
	base->flags &= ~(FRAME_UNIDENTIFIED | FRAME_STUB);
	base->function = code.function;
	base->label = 0;
	base->first_search = 0;
	if (code.flags & CODE_STUB)
		base->flags |= FRAME_STUB;
	else
		base->label =
			edge_actions_function_label(&rebuild->actions, code.location, call_flags);
}

void frames_begin(struct rebuild *rebuild)
{
	rebuild->stack->links = (struct fiber_links){ 0 };
	rebuild->stack->has_restarted = rebuild->stack->trace_start != 0;
	rebuild->stack->trace_start = rebuild->stack->time;
	rebuild->stack->anchor = timeline_anchor(rebuild->timeline, rebuild->stack->time);
	frames_push_base(rebuild);
}

void frames_narrow_inlined(struct rebuild *rebuild, uint32_t location)
{
	struct frame *top = stack_top(rebuild->stack);
	uint32_t wanted = catalog_place(rebuild->catalog, location)->inlined;

	/* An outer call has the lower id, so stepping out from the higher id finds the innermost
	 * inlined call that both share. */
	while (top->inlined != wanted) {
		if (wanted > top->inlined) {
			wanted = outer_of(rebuild, wanted);
			continue;
		}
		timeline_leave(rebuild->timeline, rebuild->stack->time, 0);
		top->inlined = outer_of(rebuild, top->inlined);
	}
}

void frames_match_inlined(struct rebuild *rebuild, uint32_t location)
{
	struct frame *top = stack_top(rebuild->stack);
	uint32_t wanted = catalog_place(rebuild->catalog, location)->inlined;

	if (top->inlined == wanted || !top->label || top->flags & FRAME_KERNEL_ENTRY)
		return;
	frames_narrow_inlined(rebuild, location);
	rebuild->inlined_chain.count = 0;
	for (uint32_t at = wanted; at != top->inlined; at = outer_of(rebuild, at))
		if (ARRAY_PUSH(rebuild->err, &rebuild->inlined_chain, at) < 0)
			rebuild->failed = true;
	while (rebuild->inlined_chain.count) {
		top->inlined = rebuild->inlined_chain.items[--rebuild->inlined_chain.count];
		timeline_enter(rebuild->timeline, rebuild->stack->time,
			       edge_actions_inlined_label(&rebuild->actions, top->inlined));
	}
}
