#include "pt-export/stacks/dispatch.h"

#include "pt-export/stacks/branches.h"
#include "pt-export/stacks/frames.h"
#include "pt-export/stacks/gaps.h"
#include "pt-export/stacks/kernel.h"
#include "pt-export/stacks/sampled_events.h"
#include "pt-export/stacks/transactions.h"

struct event_values {
	uint64_t items[TRIGGER_VALUE_COUNT];
	uint32_t cpu;
};

static struct endpoint address_of(const struct rebuild *rebuild, uint32_t location)
{
	return edge_actions_address(&rebuild->actions, location);
}

static void leave_outside(struct rebuild *rebuild, uint32_t call_flags)
{
	struct stack *stack = rebuild->stack;

	while (stack_top(stack)->flags & FRAME_OUTSIDE)
		frames_pop_to(rebuild, stack->frames.count - 1, call_flags);
}

/* The thread is seen running at a location, so it is on a CPU and in traced code. */
static void run_at(struct rebuild *rebuild, uint32_t location)
{
	leave_outside(rebuild, 0);
	if (stack_top(rebuild->stack)->flags & FRAME_UNIDENTIFIED)
		frames_identify_base(rebuild, address_of(rebuild, location), CALL_INFERRED);
}

static void follow_branch(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	const struct edge_action *action = &rebuild->actions.by_edge.items[edge_id];
	bool has_inlined = rebuild->has_inlined_calls;

	run_at(rebuild, edge->from);
	if (has_inlined && !(action->from_flags & CODE_STUB) &&
	    (rebuild->shows_inlined_leaves ||
	     (action->kind != ACTION_RETURN && action->kind != ACTION_WITHIN) ||
	     action->to_flags & CODE_STUB))
		frames_match_inlined(rebuild, edge->from);
	if (rebuild->options.marks_branches &&
	    edge_actions_branch_label(&rebuild->actions, edge_id))
		timeline_mark(rebuild->timeline, rebuild->stack->time, action->branch_label, NULL,
			      0);

	if (action->kind == ACTION_CALL || action->kind == ACTION_CALL_STUB)
		branch_call(rebuild, edge_id);
	else if (action->kind == ACTION_RETURN)
		branch_return(rebuild, address_of(rebuild, edge->to));
	else if (action->kind == ACTION_CALL_UNUSUAL)
		branch_call_unusual(rebuild, edge_id);
	else if (action->kind == ACTION_RETURN_UNUSUAL)
		branch_return_unusual(rebuild, edge_id);
	else if (action->kind == ACTION_JUMP)
		branch_jump(rebuild, edge_id);
	else if (action->kind == ACTION_SWITCH)
		branch_switch_stacks(rebuild, edge_id);

	if (!has_inlined || !edge->to || action->to_flags & CODE_STUB)
		return;
	if (rebuild->shows_inlined_leaves)
		frames_match_inlined(rebuild, edge->to);
	else
		frames_narrow_inlined(rebuild, edge->to);
}

static void follow_gap(struct rebuild *rebuild, const struct edge *edge, uint64_t length)
{
	leave_outside(rebuild, CALL_UNFINISHED);
	run_at(rebuild, edge->from);
	gap_begin(rebuild, edge->detail, min_u64(length, TIME_LIMIT - rebuild->stack->time));
	run_at(rebuild, edge->to);
}

void dispatch_damage(struct rebuild *rebuild, uint64_t length)
{
	follow_gap(rebuild, &(struct edge){ .detail = GAP_DAMAGE }, length);
}

static void mark_trigger(struct rebuild *rebuild, const struct edge *edge, uint32_t label,
			 struct event_values *values)
{
	const struct stack *stack = rebuild->stack;

	if (edge->from && (edge->detail == TRIGGER_HIT || edge->detail == TRIGGER_SLOW_CALL))
		rebuild->trigger_label =
			edge_actions_function_label(&rebuild->actions, edge->from, 0);
	values->items[TRIGGER_SIGNAL] = edge->detail >> 8;
	timeline_mark(rebuild->timeline, stack->time, label, values->items, TRIGGER_VALUE_COUNT);
	if (timeline_add_trigger(rebuild->err, rebuild->timeline, stack->time, values->items) < 0)
		rebuild->failed = true;
}

static bool is_off_cpu(const struct rebuild *rebuild, const struct frame *frame)
{
	return rebuild->catalog->edges.items[frame->edge].kind == EVENT_OFF_CPU;
}

static void follow_context_switch(struct rebuild *rebuild, uint32_t edge_id)
{
	struct stack *stack = rebuild->stack;
	uint32_t label = rebuild->actions.by_edge.items[edge_id].label;

	if (is_off_cpu(rebuild, stack_top(stack)))
		frames_pop_to(rebuild, stack->frames.count - 1, 0);
	if (label)
		frames_push(
			rebuild,
			(struct frame){ .label = label, .edge = edge_id, .flags = FRAME_OUTSIDE });
}

static void follow_other(struct rebuild *rebuild, uint32_t edge_id, struct event_values *values)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	uint32_t label = rebuild->actions.by_edge.items[edge_id].label;
	struct stack *stack = rebuild->stack;

	switch (edge->kind) {
	case EVENT_SYSCALL:
	case EVENT_INTERRUPT:
		run_at(rebuild, edge->from);
		if (edge->kind == EVENT_SYSCALL)
			frames_match_inlined(rebuild, edge->from);
		kernel_enter(rebuild, edge_id);
		break;
	case EVENT_RESUME:
		if (edge->from)
			run_at(rebuild, edge->from);
		else
			follow_context_switch(rebuild, edge_id);
		kernel_resume(rebuild, edge);
		break;
	case EVENT_OFF_CPU:
	case EVENT_ON_CPU:
		follow_context_switch(rebuild, edge_id);
		break;
	case EVENT_UNTRACED:
		leave_outside(rebuild, 0);
		frames_push(rebuild, (struct frame){ .label = label, .flags = FRAME_OUTSIDE });
		break;
	case EVENT_GAP:
		follow_gap(rebuild, edge, values->items[0]);
		break;
	case EVENT_NONE:
		if (!(stack_top(stack)->flags & FRAME_UNIDENTIFIED))
			dispatch_damage(rebuild, 0);
		break;
	case EVENT_TRANSACTION:
		run_at(rebuild, edge->from);
		transaction_follow(rebuild, edge);
		break;
	case EVENT_EXEC:
	case EVENT_EXIT:
		gap_end_stack(rebuild, CALL_UNFINISHED);
		break;
	case EVENT_TRIGGER:
		mark_trigger(rebuild, edge, label, values);
		break;
	case EVENT_TIMED_CALL:
		if (edge->from && !rebuild_has_spans(rebuild))
			gap_note_entry(rebuild, address_of(rebuild, edge->from).function,
				       values->items[1]);
		break;
	case EVENT_STACK:
		if (edge->detail == STACK_LEFT)
			stack->last_named = (struct stack_names){ .left = values->items[0] };
		else
			stack->last_named.entered = values->items[0];
		break;
	case EVENT_PTWRITE:
		timeline_mark(rebuild->timeline, stack->time, label, values->items, 1);
		break;
	case EVENT_FREQUENCY:
		timeline_mark(rebuild->timeline, stack->time, label,
			      (uint64_t[]){ edge->detail, values->cpu }, 2);
		break;
	default:
		break;
	}
}

void dispatch_event(struct rebuild *rebuild, const struct batch *batch, size_t index,
		    struct cursor *value_bytes)
{
	struct stack *stack = rebuild->stack;
	uint32_t edge_id = batch->events[index].edge;
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	const struct edge_action *action = &rebuild->actions.by_edge.items[edge_id];
	struct event_values values = { .cpu = batch->header.cpu };

	if (!frames_reserve(rebuild, stack->frames.count))
		return;
	for (size_t i = 0; i < edge->value_count; i++)
		values.items[min_u64(i, TRIGGER_VALUE_COUNT - 1)] = cursor_u64(value_bytes);
	if (sampled_events_observe(rebuild, edge, event_time(batch, index), values.items))
		return;
	if (starts_afresh(edge))
		gap_end_stack(rebuild, CALL_UNFINISHED);

	stack->time = max_u64(stack->time, event_time(batch, index));
	if (batch->counts) {
		stack->counts.instructions += batch->counts[index].instructions;
		stack->counts.cycles += batch->counts[index].cycles;
		if (action->kind != ACTION_WITHIN || rebuild->has_inlined_calls)
			timeline_counts(rebuild->timeline, stack->time, stack->counts);
	}
	if (!stack->frames.count)
		frames_begin(rebuild);
	if (action->kind == ACTION_OTHER)
		follow_other(rebuild, edge_id, &values);
	else
		follow_branch(rebuild, edge_id);
}
