/* Nearly every event is a call, a return that matches it, or a jump out of a stub or to another
 * function. This loop does for those what batches.c would, with its state in registers. */
#include "pt-export/stacks/stack.h"

struct runner {
	struct frame *top;
	uint32_t *next;
	uint64_t time;
	uint64_t clock; /* the time of the last step */
};

static inline void put(struct runner *runner, enum step_kind kind, uint32_t payload)
{
	runner->next =
		step_write(runner->next, runner->clock, runner->time, step_code(kind, payload));
	runner->clock = runner->time;
}

static inline void call(struct runner *runner, const struct move *move, uint32_t edge,
			uint32_t flags)
{
	runner->top->call_sites |= UINT64_C(1) << move->call_site;
	*++runner->top = (struct frame){ .return_address = move->return_address,
					 .function = flags ? 0 : move->function,
					 .label = move->label,
					 .edge = edge,
					 .flags = flags };
}

static inline bool return_from_tail_call(struct runner *runner, const uint32_t *end)
{
	const struct frame *root = runner->top;

	while (root->flags == FRAME_TAIL)
		root--;
	if (root->flags || runner->top - root >= end - runner->next)
		return false;
	for (; runner->top >= root; runner->top--)
		put(runner, STEP_LEAVE, 0);
	return true;
}

static inline bool tail_call(struct runner *runner, const struct move *move)
{
	const struct frame *link = runner->top;

	while (link->flags == FRAME_TAIL && link->function != move->function)
		link--;
	if (link->flags || link->function == move->function)
		return false;
	runner->top[1] = (struct frame){ .return_address = runner->top->return_address,
					 .function = move->function,
					 .label = move->label,
					 .flags = FRAME_TAIL };
	runner->top++;
	put(runner, STEP_ENTER, move->label);
	return true;
}

static inline void leave_stub(struct runner *runner, const struct move *move)
{
	runner->top->function = move->function;
	runner->top->label = move->plain_jump_label;
	runner->top->flags = 0;
	runner->top->call_sites = 0;
	put(runner, STEP_ENTER, move->plain_jump_label);
}

size_t fast_path_follow(struct rebuild *rebuild, const struct batch *batch, size_t index)
{
	struct stack *stack = rebuild->stack;
	struct timeline *timeline = rebuild->timeline;

	if (!stack->frames.count || stack_top(stack)->flags & (FRAME_OUTSIDE | FRAME_UNBOUND))
		return index;

	const struct move *moves = rebuild->moves.by_edge.items;
	const struct event *event = &batch->events[index],
			   *last = &batch->events[batch->header.event_count];
	const struct frame *highest = &stack->frames.items[stack->frames.capacity - 1];
	const uint32_t *end = &timeline->open.words[EXTENT_WORDS - WIDE_STEP_WORDS];
	const uint64_t start = batch_start(batch);
	const bool nests = rebuild->options.tail_calls == TAIL_CALLS_NESTED;
	const bool has_lines = timeline->labels->have_lines;
	struct runner runner = { .top = stack_top(stack),
				 .next = timeline_reserve(timeline, stack->time, 1),
				 .time = stack->time };

	runner.clock = timeline->open_clock;
	for (; event != last && runner.next < end && runner.top != highest; event++) {
		const struct move *move = &moves[event->edge];
		uint64_t earlier = runner.time;

		if (unlikely(start + event->time < earlier))
			break;
		runner.time = start + event->time;
		if (move->action == MOVE_CALL) {
			call(&runner, move, event->edge, 0);
			put(&runner, STEP_ENTER, move->label);
		} else if (move->action == MOVE_RETURN && !runner.top->flags &&
			   runner.top->return_address == move->return_address) {
			runner.top--;
			put(&runner, STEP_LEAVE, 0);
		} else if (move->action == MOVE_CALL_STUB) {
			call(&runner, move, event->edge, FRAME_STUB);
		} else if (move->plain_jump_label && runner.top->flags == FRAME_STUB &&
			   !has_lines) {
			leave_stub(&runner, move);
		} else if (move->action != MOVE_WITHIN &&
			   !(move->plain_jump_label && nests && tail_call(&runner, move)) &&
			   !(move->action == MOVE_RETURN &&
			     runner.top->return_address == move->return_address &&
			     return_from_tail_call(&runner, end))) {
			runner.time = earlier;
			break;
		}
	}
	stack->frames.count = (size_t)(runner.top - stack->frames.items) + 1;
	stack->time = runner.time;
	timeline_commit(timeline, runner.next, runner.clock);
	return (size_t)(event - batch->events);
}
