/* Hands each event of a batch to the rule for it. */
#include "pt-export/stacks/stack.h"

struct event_values {
	uint64_t items[TRIGGER_VALUE_COUNT];
	uint32_t cpu;
};

static uint64_t event_time(const struct batch *batch, size_t index)
{
	return batch_start(batch) + batch->events[index].time;
}

static struct spot spot_of(const struct rebuild *rebuild, uint32_t location)
{
	return moves_spot(&rebuild->moves, location);
}

static void leave_outside(struct rebuild *rebuild, uint32_t call_flags)
{
	struct stack *stack = rebuild->stack;

	while (stack_top(stack)->flags & FRAME_OUTSIDE)
		frames_pop_to(rebuild, stack->frames.count - 1, call_flags);
}

/* The thread is seen running at a location. */
static void run_at(struct rebuild *rebuild, uint32_t location)
{
	leave_outside(rebuild, 0);
	if (stack_top(rebuild->stack)->flags & FRAME_UNBOUND)
		frames_bind_base(rebuild, spot_of(rebuild, location), CALL_INFERRED);
}

static void follow_branch(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	const struct move *move = &rebuild->moves.by_edge.items[edge_id];
	bool has_inlined = rebuild->catalog->inlined_calls.count > 1;

	run_at(rebuild, edge->from);
	if (has_inlined && !(move->from_flags & SPOT_STUB) &&
	    (rebuild->shows_inlined_leaves ||
	     (move->action != MOVE_RETURN && move->action != MOVE_WITHIN) ||
	     move->to_flags & SPOT_STUB))
		frames_match_inlined(rebuild, edge->from);
	if (rebuild->options.marks_branches && moves_branch_label(&rebuild->moves, edge_id))
		timeline_mark(rebuild->timeline, rebuild->stack->time, move->branch_label, NULL, 0);

	if (move->action == MOVE_CALL || move->action == MOVE_CALL_STUB) {
		stack_top(rebuild->stack)->call_sites |= UINT64_C(1) << move->call_site;
		frames_push(
			rebuild,
			(struct frame){ .return_address = move->return_address,
					.function = move->action == MOVE_CALL ? move->function : 0,
					.label = move->label,
					.edge = edge_id,
					.flags = move->action == MOVE_CALL ? 0 : FRAME_STUB });
	} else if (move->action == MOVE_RETURN) {
		branch_return(rebuild, spot_of(rebuild, edge->to));
	} else if (move->action == MOVE_JUMP) {
		branch_jump(rebuild, edge_id);
	} else if (move->action == MOVE_SWITCH) {
		fibers_switch(rebuild, edge_id);
	}

	if (!has_inlined || !edge->to || move->to_flags & SPOT_STUB)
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

static void mark_trigger(struct rebuild *rebuild, const struct edge *edge, uint32_t label,
			 struct event_values *values)
{
	const struct stack *stack = rebuild->stack;

	if (edge->from && (edge->detail == TRIGGER_HIT || edge->detail == TRIGGER_SLOW_CALL))
		rebuild->trigger_label = moves_function_label(&rebuild->moves, edge->from, 0);
	values->items[TRIGGER_SIGNAL] = edge->detail >> 8;
	timeline_mark(rebuild->timeline, stack->time, label, values->items, TRIGGER_VALUE_COUNT);
	if (timeline_add_trigger(rebuild->err, rebuild->timeline, stack->time, values->items) < 0)
		rebuild->failed = true;
}

static bool is_off_cpu(const struct rebuild *rebuild, const struct frame *frame)
{
	return rebuild->catalog->edges.items[frame->edge].kind == EVENT_OFF_CPU;
}

static void follow_switch(struct rebuild *rebuild, uint32_t edge_id)
{
	struct stack *stack = rebuild->stack;
	uint32_t label = rebuild->moves.by_edge.items[edge_id].label;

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
	uint32_t label = rebuild->moves.by_edge.items[edge_id].label;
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
			follow_switch(rebuild, edge_id);
		kernel_resume(rebuild, edge);
		break;
	case EVENT_OFF_CPU:
	case EVENT_ON_CPU:
		follow_switch(rebuild, edge_id);
		break;
	case EVENT_UNTRACED:
		leave_outside(rebuild, 0);
		frames_push(rebuild, (struct frame){ .label = label, .flags = FRAME_OUTSIDE });
		break;
	case EVENT_GAP:
		follow_gap(rebuild, edge, values->items[0]);
		break;
	case EVENT_NONE:
		if (!(stack_top(stack)->flags & FRAME_UNBOUND))
			follow_gap(rebuild, &(struct edge){ .detail = GAP_DAMAGE }, 0);
		break;
	case EVENT_TRANSACTION:
		run_at(rebuild, edge->from);
		transaction_follow(rebuild, edge);
		break;
	case EVENT_EXEC:
	case EVENT_EXIT:
		frames_end(rebuild, CALL_UNFINISHED);
		break;
	case EVENT_TRIGGER:
		mark_trigger(rebuild, edge, label, values);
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

static bool starts_afresh(const struct edge *edge)
{
	return edge->kind == EVENT_RESUME && edge->flags & EDGE_START;
}

static void follow_event(struct rebuild *rebuild, const struct batch *batch, size_t index,
			 struct cursor *value_bytes)
{
	struct stack *stack = rebuild->stack;
	uint32_t edge_id = batch->events[index].edge;
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	const struct move *move = &rebuild->moves.by_edge.items[edge_id];
	struct event_values values = { .cpu = batch->header.cpu };

	if (!frames_reserve(rebuild, stack->frames.count))
		return;
	for (size_t i = 0; i < edge->value_count; i++)
		values.items[min_u64(i, TRIGGER_VALUE_COUNT - 1)] = cursor_u64(value_bytes);
	if (starts_afresh(edge))
		frames_end(rebuild, CALL_UNFINISHED);

	stack->time = max_u64(stack->time, event_time(batch, index));
	if (batch->counts) {
		stack->counts.instructions += batch->counts[index].instructions;
		stack->counts.cycles += batch->counts[index].cycles;
		if (move->action != MOVE_WITHIN || rebuild->catalog->inlined_calls.count > 1)
			timeline_counts(rebuild->timeline, stack->time, stack->counts);
	}
	if (!stack->frames.count)
		frames_begin(rebuild);
	if (move->action == MOVE_OTHER)
		follow_other(rebuild, edge_id, &values);
	else
		follow_branch(rebuild, edge_id);
}

static int select_thread(struct rebuild *rebuild, const struct batch_header *header)
{
	struct timeline *timeline = rebuild->timeline;
	const struct thread *thread = &rebuild->catalog->threads.items[header->thread];

	if (ARRAY_EXTEND(rebuild->err, &rebuild->stacks, rebuild->catalog->threads.count) < 0)
		return -1;

	struct stack *stack = rebuild->stack = &rebuild->stacks.items[header->thread];

	if (!stack->has_track) {
		struct track track = { .recording = timeline->recordings.count,
				       .pid = thread->pid,
				       .tid = thread->tid };

		*stack = (struct stack){ .track = timeline->tracks.count,
					 .pid = thread->pid,
					 .snapshot = header->snapshot,
					 .has_track = true };
		if (ARRAY_PUSH(rebuild->err, &timeline->tracks, track) < 0)
			return -1;
	}
	timeline_select(timeline, stack->track, stack->snapshot);
	return 0;
}

/* What the thread's earlier events left open is closed or doubted under their snapshot. */
static void begin_batch(struct rebuild *rebuild, const struct batch *batch, unsigned damage_count)
{
	struct stack *stack = rebuild->stack;
	uint64_t time = event_time(batch, 0);

	if (starts_afresh(&rebuild->catalog->edges.items[batch->events[0].edge]))
		frames_end(rebuild, CALL_UNFINISHED);
	if (stack->frames.count && stack->damage_seen != damage_count &&
	    frames_reserve(rebuild, stack->frames.count))
		follow_gap(rebuild, &(struct edge){ .detail = GAP_DAMAGE },
			   max_u64(time, stack->time) - stack->time);
	stack->damage_seen = damage_count;
	stack->snapshot = batch->header.snapshot;
	timeline_select(rebuild->timeline, stack->track, stack->snapshot);
	rebuild->timeline->start = min_u64(rebuild->timeline->start, time);
}

static bool must_wait(struct rebuild *rebuild, struct batch_progress *progress, uint64_t horizon)
{
	uint32_t edge_id = progress->batch.events[progress->index].edge;
	const struct move *move = &rebuild->moves.by_edge.items[edge_id];

	if (!move->action && moves_prepare(rebuild->err, &rebuild->moves, edge_id) < 0)
		rebuild->failed = true;
	if (move->action != MOVE_SWITCH)
		return false;
	progress->switch_time = event_time(&progress->batch, progress->index);
	return progress->switch_time > horizon;
}

int batch_follow(struct rebuild *rebuild, struct batch_progress *progress, uint64_t horizon)
{
	const struct batch *batch = &progress->batch;
	size_t count = batch->header.event_count;
	bool has_branches =
		catalog_source(rebuild->catalog)->flags & (SOURCE_BRANCHES | SOURCE_INSNS);
	bool plain = !batch->counts && rebuild->catalog->inlined_calls.count <= 1 &&
		     !(rebuild->options.marks_branches && has_branches);

	if (!count)
		return 0;
	if (moves_grow(rebuild->err, &rebuild->moves) < 0 ||
	    select_thread(rebuild, &batch->header) < 0)
		return -1;
	rebuild->shows_inlined_leaves = has_branches;
	rebuild->options.marks_branches &= has_branches;
	if (!progress->index) {
		progress->values = cursor_over(batch->values);
		begin_batch(rebuild, batch, progress->damage_count);
	}
	for (; progress->index < count && !rebuild->failed; progress->index++) {
		if (plain)
			progress->index = fast_path_follow(rebuild, batch, progress->index);
		if (progress->index == count || must_wait(rebuild, progress, horizon))
			break;
		follow_event(rebuild, batch, progress->index, &progress->values);
	}
	rebuild->timeline->end = max_u64(rebuild->timeline->end, rebuild->stack->time);
	if (rebuild->failed || spool_check(rebuild->err, &rebuild->timeline->spool) < 0)
		return -1;
	return progress->index < count;
}
