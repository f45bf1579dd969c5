/* Reads the batches, and hands each event to the rule for it. */
#include "common/event_reader.h"
#include "pt-export/stacks/stack.h"

/* Viewers keep time in signed numbers. Only a made-up stream comes near this. */
#define TIME_LIMIT (UINT64_C(1) << 62)

struct event_values {
	uint64_t items[TRIGGER_VALUE_COUNT];
	uint32_t cpu;
};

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

	if (!move->action && moves_prepare(rebuild->err, &rebuild->moves, edge_id) < 0)
		rebuild->failed = true;
	if (!frames_reserve(rebuild, stack->frames.count))
		return;
	for (size_t i = 0; i < edge->value_count; i++)
		values.items[min_u64(i, TRIGGER_VALUE_COUNT - 1)] = cursor_u64(value_bytes);
	if (starts_afresh(edge))
		frames_end(rebuild, CALL_UNFINISHED);

	stack->time =
		max_u64(stack->time, min_u64(batch->header.start_time, TIME_LIMIT - UINT32_MAX) +
					     batch->events[index].time);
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

/* The fast path: calls, the returns that match them, and branches that change nothing. Gives the
 * index of the first event that needs follow_event, which handles these too. */
static size_t follow_plain_events(struct rebuild *rebuild, const struct batch *batch, size_t index)
{
	struct stack *stack = rebuild->stack;
	struct timeline *timeline = rebuild->timeline;
	const struct move *moves = rebuild->moves.by_edge.items;
	const struct event *events = batch->events;
	const size_t count = batch->header.event_count;
	const uint64_t start = min_u64(batch->header.start_time, TIME_LIMIT - UINT32_MAX);
	uint64_t now = stack->time;

	if (!stack->frames.count || stack_top(stack)->flags & (FRAME_OUTSIDE | FRAME_UNBOUND))
		return index;

	struct frame *top = stack_top(stack);
	const struct frame *last = &stack->frames.items[stack->frames.capacity - 1];

	for (; index < count; index++) {
		const struct move *move = &moves[events[index].edge];
		uint64_t time = max_u64(now, start + events[index].time);

		if (move->action == MOVE_CALL && top != last) {
			top->call_sites |= UINT64_C(1) << move->call_site;
			*++top = (struct frame){ .return_address = move->return_address,
						 .function = move->function,
						 .label = move->label,
						 .edge = events[index].edge };
			timeline_enter(timeline, time, move->label);
		} else if (move->action == MOVE_RETURN && !top->flags && !top->inlined &&
			   top->return_address == move->return_address) {
			top--;
			timeline_leave(timeline, time, 0);
		} else if (move->action != MOVE_WITHIN) {
			break;
		}
		now = time;
	}
	stack->frames.count = (size_t)(top - stack->frames.items) + 1;
	stack->time = now;
	return index;
}

static uint32_t add_string(const struct rebuild *rebuild, uint32_t string)
{
	return labels_add_text(rebuild->timeline->labels, catalog_string(rebuild->catalog, string));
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
static void begin_batch(struct rebuild *rebuild, const struct batch *batch)
{
	struct stack *stack = rebuild->stack;
	uint64_t time =
		min_u64(batch->header.start_time, TIME_LIMIT - UINT32_MAX) + batch->events[0].time;

	if (starts_afresh(&rebuild->catalog->edges.items[batch->events[0].edge]))
		frames_end(rebuild, CALL_UNFINISHED);
	if (stack->frames.count && stack->damage_seen != rebuild->damage_count &&
	    frames_reserve(rebuild, stack->frames.count))
		follow_gap(rebuild, &(struct edge){ .detail = GAP_DAMAGE },
			   max_u64(time, stack->time) - stack->time);
	stack->damage_seen = rebuild->damage_count;
	stack->snapshot = batch->header.snapshot;
	timeline_select(rebuild->timeline, stack->track, stack->snapshot);
	rebuild->timeline->start = min_u64(rebuild->timeline->start, time);
}

static int follow_batch(struct rebuild *rebuild, const struct batch *batch)
{
	struct cursor value_bytes = cursor_over(batch->values);
	bool has_branches =
		catalog_source(rebuild->catalog)->flags & (SOURCE_BRANCHES | SOURCE_INSNS);
	bool plain = !batch->counts && rebuild->catalog->inlined_calls.count <= 1 &&
		     !(rebuild->options.marks_branches && has_branches);

	if (!batch->header.event_count)
		return 0;
	if (moves_grow(rebuild->err, &rebuild->moves) < 0 ||
	    select_thread(rebuild, &batch->header) < 0)
		return -1;
	rebuild->shows_inlined_leaves = has_branches;
	rebuild->options.marks_branches &= has_branches;
	begin_batch(rebuild, batch);
	for (size_t i = 0; i < batch->header.event_count && !rebuild->failed; i++) {
		if (plain)
			i = follow_plain_events(rebuild, batch, i);
		if (i < batch->header.event_count)
			follow_event(rebuild, batch, i, &value_bytes);
	}
	rebuild->timeline->end = max_u64(rebuild->timeline->end, rebuild->stack->time);
	return rebuild->failed ? -1 : spool_check(rebuild->err, &rebuild->timeline->spool);
}

static int end_stream(struct rebuild *rebuild)
{
	struct timeline *timeline = rebuild->timeline;
	const struct source *source = catalog_source(rebuild->catalog);
	struct recording recording = { .flags = source->flags,
				       .name = add_string(rebuild, source->name),
				       .command = add_string(rebuild, source->command),
				       .engine = add_string(rebuild, source->engine),
				       .trigger = add_string(rebuild, source->trigger),
				       .host = add_string(rebuild, source->host),
				       .anchor_time = source->anchor_time,
				       .anchor_realtime = source->anchor_realtime };

	ARRAY_EACH(stack, &rebuild->stacks) {
		const struct thread *thread =
			&rebuild->catalog->threads.items[stack - rebuild->stacks.items];

		if (!stack->has_track)
			continue;
		rebuild->stack = stack;
		timeline_select(timeline, stack->track, stack->snapshot);
		frames_end(rebuild, CALL_UNFINISHED);
		timeline->tracks.items[stack->track].name = add_string(rebuild, thread->name);
		timeline->tracks.items[stack->track].process_name =
			add_string(rebuild, thread->process_name);
	}
	timeline->source_flags |= source->flags;
	if (rebuild->failed || ARRAY_PUSH(rebuild->err, &timeline->recordings, recording) < 0)
		return -1;
	return timeline_flush(rebuild->err, timeline);
}

static void rebuild_free(struct rebuild *rebuild)
{
	ARRAY_EACH(stack, &rebuild->stacks) {
		array_free(&stack->frames);
		array_free(&stack->transaction);
		array_free(&stack->doubt.returned);
		free(stack->guess);
	}
	array_free(&rebuild->stacks);
	array_free(&rebuild->inlined_chain);
	fibers_free(rebuild);
	moves_free(&rebuild->moves);
}

static int rebuild_stream(struct error *err, struct event_reader *reader,
			  struct rebuild_options options, struct timeline *timeline)
{
	AUTO(rebuild_free)
	struct rebuild rebuild = {
		.err = err,
		.options = options,
		.timeline = timeline,
		.catalog = &reader->catalog,
		.moves = { .catalog = &reader->catalog, .labels = timeline->labels },
	};
	int step;

	while ((step = event_reader_next(err, reader)) > 0 && step != STREAM_ENDS) {
		if (step == STREAM_DAMAGE)
			rebuild.damage_count++;
		else if (step == STREAM_BATCH && follow_batch(&rebuild, &reader->batch) < 0)
			return -1;
	}
	return step < 0 ? -1 : end_stream(&rebuild);
}

int rebuild_file(struct error *err, const char *path, struct rebuild_options options,
		 struct timeline *timeline)
{
	AUTO(event_reader_deinit) struct event_reader reader = { 0 };
	int step;

	if (event_reader_open(err, &reader, path) < 0)
		return -1;
	while ((step = event_reader_next(err, &reader)) > 0)
		if (step == STREAM_BEGINS && rebuild_stream(err, &reader, options, timeline) < 0)
			return -1;
	return step < 0 ? -1 : reader.chunks.damaged;
}
