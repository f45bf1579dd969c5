#include "pt-export/stacks/fast_path.h"

/* The parts of the stack and the timeline that the loop changes. */
struct hot_state {
	struct frame *top;
	uint32_t *next;
	uint64_t time;
	uint64_t clock; /* the time of the last step */
};

static inline void put(struct hot_state *hot, enum step_kind kind, uint32_t payload)
{
	hot->next = step_write(hot->next, hot->clock, hot->time, step_code(kind, payload));
	hot->clock = hot->time;
}

static inline void call(struct hot_state *hot, const struct edge_action *action, uint32_t edge,
			uint32_t flags)
{
	hot->top->call_sites |= UINT64_C(1) << action->call_site;
	*++hot->top = (struct frame){ .return_address = action->return_address,
				      .function = flags ? 0 : action->function,
				      .label = action->label,
				      .edge = edge,
				      .flags = flags };
}

static inline bool return_from_tail_call(struct hot_state *hot, const uint32_t *end)
{
	const struct frame *root = hot->top;

	while (root->flags == FRAME_TAIL)
		root--;
	if (root->flags || hot->top - root >= end - hot->next)
		return false;
	for (; hot->top >= root; hot->top--)
		put(hot, STEP_LEAVE, 0);
	return true;
}

static inline bool tail_call(struct hot_state *hot, const struct edge_action *action)
{
	const struct frame *link = hot->top;

	while (link->flags == FRAME_TAIL && link->function != action->function)
		link--;
	if (link->flags || link->function == action->function)
		return false;
	hot->top[1] = (struct frame){ .return_address = hot->top->return_address,
				      .function = action->function,
				      .label = action->label,
				      .flags = FRAME_TAIL };
	hot->top++;
	put(hot, STEP_ENTER, action->label);
	return true;
}

static inline void leave_stub(struct hot_state *hot, const struct edge_action *action)
{
	hot->top->function = action->function;
	hot->top->label = action->plain_jump_label;
	hot->top->flags = 0;
	hot->top->call_sites = 0;
	put(hot, STEP_ENTER, action->plain_jump_label);
}

size_t fast_path_follow(struct rebuild *rebuild, const struct batch *batch, size_t index,
			size_t end_index)
{
	struct stack *stack = rebuild->stack;
	struct timeline *timeline = rebuild->timeline;

	if (!stack->frames.count)
		return index;

	const struct edge_action *actions = rebuild->actions.by_edge.items;
	const struct event *event = &batch->events[index], *last = &batch->events[end_index];
	const struct frame *highest = &stack->frames.items[stack->frames.capacity - 1];
	const uint32_t *end = &timeline->open.words[EXTENT_WORDS - WIDE_STEP_WORDS];
	const uint64_t start = batch_start(batch);
	const bool nests = rebuild->options.tail_calls == TAIL_CALLS_NESTED;
	const bool has_lines = timeline->labels->have_lines;
	struct hot_state hot = { .top = stack_top(stack),
				 .next = timeline_reserve(timeline, stack->time, 1),
				 .time = stack->time };

	hot.clock = timeline->open_clock;
	for (; event != last && hot.next < end && hot.top != highest; event++) {
		const struct edge_action *action = &actions[event->edge];
		uint64_t earlier = hot.time;

		if (unlikely(start + event->time < earlier || hot.top->flags & FRAME_AWAITS_BRANCH))
			break;
		hot.time = start + event->time;
		if (action->kind == ACTION_CALL) {
			call(&hot, action, event->edge, 0);
			put(&hot, STEP_ENTER, action->label);
		} else if (action->kind == ACTION_RETURN && !hot.top->flags &&
			   hot.top->return_address == action->return_address) {
			hot.top--;
			put(&hot, STEP_LEAVE, 0);
		} else if (action->kind == ACTION_CALL_STUB) {
			call(&hot, action, event->edge, FRAME_STUB);
		} else if (action->plain_jump_label && hot.top->flags == FRAME_STUB && !has_lines) {
			leave_stub(&hot, action);
		} else if (action->kind != ACTION_WITHIN &&
			   !(action->plain_jump_label && nests && tail_call(&hot, action)) &&
			   !(action->kind == ACTION_RETURN &&
			     hot.top->return_address == action->return_address &&
			     return_from_tail_call(&hot, end))) {
			hot.time = earlier;
			break;
		}
	}
	stack->frames.count = (size_t)(hot.top - stack->frames.items) + 1;
	stack->time = hot.time;
	timeline_commit(timeline, hot.next, hot.clock);
	return (size_t)(event - batch->events);
}
