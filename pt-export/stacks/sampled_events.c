#include "pt-export/stacks/sampled_events.h"

#include "pt-export/stacks/event_time.h"
#include "pt-export/timeline/event_counts.h"

typedef ARRAY(uint32_t) id_list;

static const struct location *location_of(const struct catalog *catalog, uint32_t frame)
{
	return &catalog->locations.items[catalog->stack_frames.items[frame].location];
}

/* A kernel frame's name is its symbol, whether or not the stream has been through pt-symbolize. */
static const char *kernel_symbol(const struct catalog *catalog, uint32_t frame)
{
	return catalog_string(
		catalog, catalog->functions.items[location_of(catalog, frame)->function].symbol);
}

/* `frames` are the kernel's, innermost first. The outermost is the entry code. */
static uint32_t kernel_entry_label(struct rebuild *rebuild, const id_list *frames)
{
	const char *entry = kernel_symbol(rebuild->catalog, ARRAY_LAST(frames)), *call = NULL;

	if (strstr(entry, "page_fault"))
		return edge_actions_special_label(&rebuild->actions, LABEL_PAGE_FAULT,
						  "[page-fault]", NULL, 0);
	if (starts_with(entry, "asm_") || ends_with(entry, "_interrupt"))
		return edge_actions_special_label(&rebuild->actions, LABEL_INTERRUPT, "[interrupt]",
						  NULL, 0);
	ARRAY_EACH(frame, frames) {
		const char *symbol = kernel_symbol(rebuild->catalog, *frame);

		if (starts_with(symbol, "__x64_sys_") || starts_with(symbol, "__se_sys_") ||
		    starts_with(symbol, "__do_sys_") || starts_with(symbol, "ksys_"))
			call = strstr(symbol, "sys_") + strlen("sys_");
	}
	return edge_actions_special_label(
		&rebuild->actions, LABEL_SYSCALL,
		call || starts_with(entry, "entry_SYS") ? "[syscall]" : "[kernel]", call, 0);
}

static void push_frame(struct rebuild *rebuild, uint32_t id)
{
	const struct catalog *catalog = rebuild->catalog;
	const struct stack_frame *frame = &catalog->stack_frames.items[id];
	struct label_stacks *stacks = &rebuild->timeline->stacks;

	if (edge_actions_address(&rebuild->actions, frame->location).flags & CODE_STUB)
		return;
	label_stacks_push(stacks, edge_actions_function_label(
					  &rebuild->actions, frame->location,
					  frame->flags & STACK_FRAME_SIGNAL ? CALL_SIGNAL : 0));
	size_t first = stacks->draft.count;

	for (uint32_t inlined = catalog_place(catalog, frame->location)->inlined; inlined;
	     inlined = catalog->inlined_calls.items[inlined].outer)
		label_stacks_push(stacks, edge_actions_inlined_label(&rebuild->actions, inlined));
	/* The inlined calls were pushed innermost first, so reverse them. */
	for (size_t last = stacks->draft.count; first + 1 < last; first++) {
		uint32_t inner = stacks->draft.items[first];

		stacks->draft.items[first] = stacks->draft.items[--last];
		stacks->draft.items[last] = inner;
	}
}

/* Turns a sampled stack into a label stack. `shows_kernel` is false for a hit, whose kernel frames
 * are the breakpoint's own. Kernel frames without names are left out. */
static int convert_stack(struct rebuild *rebuild, uint32_t innermost, bool shows_kernel,
			 uint32_t *ret)
{
	const struct catalog *catalog = rebuild->catalog;
	struct label_stacks *stacks = &rebuild->timeline->stacks;
	AUTO(array_free) id_list kernel = { 0 }, user = { 0 };
	uint32_t outermost = 0;

	for (uint32_t id = innermost; id; id = catalog->stack_frames.items[id].caller) {
		bool is_kernel =
			!user.count && is_kernel_address(location_of(catalog, id)->address);
		id_list *list = is_kernel ? &kernel : &user;

		if (ARRAY_PUSH(rebuild->err, list, id) < 0)
			return -1;
		outermost = id;
	}
	if (!outermost || catalog->stack_frames.items[outermost].flags & STACK_FRAME_TRUNCATED)
		label_stacks_push_special(stacks, LABEL_TRUNCATED, "[truncated]", 0);
	while (user.count)
		push_frame(rebuild, user.items[--user.count]);
	if (shows_kernel && kernel.count)
		label_stacks_push(stacks, kernel_entry_label(rebuild, &kernel));
	while (shows_kernel && kernel.count) {
		if (*kernel_symbol(catalog, kernel.items[--kernel.count]))
			push_frame(rebuild, kernel.items[kernel.count]);
	}
	*ret = label_stacks_finish(stacks);
	return 0;
}

static int describe_sample(struct rebuild *rebuild, const struct edge *edge, const uint64_t *values,
			   struct observation *ret)
{
	uint64_t cause = values[0] == SAMPLE_COUNT ? SAMPLE_TIMER : values[0];
	bool is_hit = cause != SAMPLE_TIMER && cause != SAMPLE_SWITCH && cause != SAMPLE_PARKED;
	uint64_t key = (uint64_t)edge->detail << 1 | is_hit;

	if (values[0] == SAMPLE_COUNT && !rebuild->observations.counted_event)
		rebuild->observations.counted_event = event_counts_add_name(
			rebuild->timeline->labels, catalog_string(rebuild->catalog, edge->text));
	ret->kind = is_hit ? OBSERVED_HIT_SAMPLE : cause;
	ret->length = is_hit || cause == SAMPLE_SWITCH ? 0 : min_u64(values[1], TIME_LIMIT / 4);
	ret->stack_low = values[2];
	ret->stack_high = values[3];
	ret->subject = (uint32_t)map_get(&rebuild->sampled_stacks, key);
	if (ret->subject)
		return 0;
	if (convert_stack(rebuild, edge->detail, !is_hit, &ret->subject) < 0)
		return -1;
	return ret->subject ? map_put(rebuild->err, &rebuild->sampled_stacks, key, ret->subject)
			    : 0;
}

static int note_hit_lines(struct rebuild *rebuild, uint32_t innermost, uint64_t time)
{
	const struct catalog *catalog = rebuild->catalog;
	struct labels *labels = rebuild->timeline->labels;

	for (uint32_t id = innermost; id; id = catalog->stack_frames.items[id].caller) {
		uint32_t location = catalog->stack_frames.items[id].location;
		const struct place *place = catalog_place(catalog, location);

		if (!place->file)
			continue;

		uint32_t label =
			place->inlined
				? edge_actions_inlined_label(&rebuild->actions, place->inlined)
				: edge_actions_function_label(&rebuild->actions, location, 0);
		uint32_t name = labels_get(labels, label)->name;
		struct hit_line line = {
			time, rebuild->stack->track, name,
			labels_add_text(labels, catalog_name(catalog, place->file)), place->line
		};

		if (ARRAY_PUSH(rebuild->err, &rebuild->timeline->hit_lines, line) < 0)
			return -1;
	}
	return 0;
}

/* For a timed call, and for a trigger that tells when its span began. */
static int note_span(struct rebuild *rebuild, const struct edge *edge, uint64_t time,
		     const uint64_t *values)
{
	bool is_trigger = edge->kind == EVENT_TRIGGER;
	bool is_call = !rebuild_has_spans(rebuild);
	uint64_t start = min_u64(values[is_trigger ? TRIGGER_ENTRY_TIME : 1], time);
	uint64_t duration = values[is_trigger ? TRIGGER_CALL_DURATION : 0];
	struct timed_span span = { start, start + min_u64(duration, TIME_LIMIT - start),
				   .track = rebuild->stack->track,
				   .snapshot = rebuild->stack->snapshot,
				   .is_stuck = (edge->detail & 0xff) == TRIGGER_STUCK };

	if ((is_trigger && !start) || (is_call && !edge->from))
		return 0;
	if (is_call)
		span.function = rebuild->trigger_label =
			edge_actions_function_label(&rebuild->actions, edge->from, 0);
	if (!is_trigger && edge->to)
		span.caller = edge_actions_function_label(&rebuild->actions, edge->to, 0);
	if (!is_trigger) {
		span.stack_address = values[2];
		span.end_tid = (uint32_t)values[3];
		span.is_goroutine = edge->detail;
		span.is_stuck = values[3] == UNKNOWN_ID;
	}
	return observations_add_span(rebuild->err, &rebuild->observations, span);
}

static int note_sum(struct rebuild *rebuild, bool is_of_call, struct wait_sum sum)
{
	struct observed_thread *thread;

	if (observations_thread(rebuild->err, &rebuild->observations, rebuild->stack->track,
				&thread) < 0)
		return -1;
	if (sum.to < sum.from)
		return 0;
	sum.time = min_u64(sum.time, sum.to - sum.from);
	/* Where short waits are summed, every other wait has its context switches recorded. */
	rebuild->observations.has_switches |= sum.time != 0;
	thread->has_short_waits |= sum.time != 0;
	rebuild->timeline->tracks.items[rebuild->stack->track].has_short_waits =
		thread->has_short_waits;

	wait_sum_list *list = is_of_call ? &thread->call_sums : &thread->thread_sums;

	return ARRAY_PUSH(rebuild->err, list, sum);
}

void sampled_events_note_short_waits(struct rebuild *rebuild, struct cursor values)
{
	struct wait_sum sum = { .time = cursor_u64(&values) };

	sum.from = cursor_u64(&values);
	sum.to = cursor_u64(&values);
	if (note_sum(rebuild, false, sum) < 0)
		rebuild->failed = true;
}

static int note_goroutine(struct rebuild *rebuild, const struct observation *sample, uint64_t cause)
{
	struct goroutine_event event = { .address = sample->stack_low,
					 .time = sample->time,
					 .period = sample->length,
					 .track = rebuild->stack->track,
					 .stack = sample->subject };

	if (!is_of_goroutine(sample) || cause == SAMPLE_HIT || cause == SAMPLE_COUNT)
		return 0;
	event.state = cause == SAMPLE_TIMER    ? GOROUTINE_RUNNING
		      : cause == SAMPLE_SWITCH ? GOROUTINE_BLOCKED
		      : cause == SAMPLE_PARKED ? GOROUTINE_PARKED
					       : GOROUTINE_RELEASING;
	return ARRAY_PUSH(rebuild->err, &rebuild->timeline->goroutines, event);
}

void sampled_events_note_release(struct rebuild *rebuild, const struct edge *edge, uint64_t time,
				 struct cursor values)
{
	struct goroutine_event event = { .address = cursor_u64(&values),
					 .time = time,
					 .cause = edge->detail,
					 .state = GOROUTINE_RELEASED,
					 .track = rebuild->stack->track };

	event.releaser = cursor_u64(&values);
	if (ARRAY_PUSH(rebuild->err, &rebuild->timeline->goroutines, event) < 0)
		rebuild->failed = true;
}

void sampled_events_note_stage(struct rebuild *rebuild, const struct edge *edge,
			       struct cursor values)
{
	struct observed_stage stage = {
		.span_start = cursor_u64(&values),
		.span_track = rebuild->stack->track,
		.kind = edge->detail,
		.text = labels_add_text(rebuild->timeline->labels,
					catalog_string(rebuild->catalog, edge->text)),
	};

	stage.start = cursor_u64(&values);
	stage.end = cursor_u64(&values);
	stage.tid = (uint32_t)cursor_u64(&values);
	if (stage.start <= stage.end && stage_kind_of(stage.kind) < STAGE_KIND_COUNT &&
	    ARRAY_PUSH(rebuild->err, &rebuild->observations.stages, stage) < 0)
		rebuild->failed = true;
}

static int observe(struct rebuild *rebuild, const struct edge *edge, uint64_t time,
		   const uint64_t *values)
{
	struct observations *observations = &rebuild->observations;
	struct observation observation = { .time = time, .snapshot = rebuild->stack->snapshot };
	struct observed_thread *thread;

	if (edge->kind == EVENT_TIMED_CALL &&
	    note_sum(rebuild, true,
		     (struct wait_sum){ values[1], values[1] + values[0], values[4] }) < 0)
		return -1;
	if (observations_thread(rebuild->err, observations, rebuild->stack->track, &thread) < 0)
		return -1;
	thread->is_sampled |= edge->kind == EVENT_SAMPLE || edge->kind == EVENT_TIMED_CALL ||
			      edge->flags & EDGE_NO_TRACE;
	switch (edge->kind) {
	case EVENT_SAMPLE:
		if (describe_sample(rebuild, edge, values, &observation) < 0 ||
		    note_goroutine(rebuild, &observation, values[0]) < 0 ||
		    (values[0] == SAMPLE_HIT && note_hit_lines(rebuild, edge->detail, time) < 0))
			return -1;
		break;
	case EVENT_TIMED_CALL:
	case EVENT_TRIGGER:
		if (note_span(rebuild, edge, time, values) < 0)
			return -1;
		break;
	case EVENT_OFF_CPU:
		observation.kind =
			edge->flags & EDGE_PREEMPTED ? OBSERVED_PREEMPTED : OBSERVED_BLOCKED;
		break;
	default:
		observation.kind = edge->kind == EVENT_ON_CPU ? OBSERVED_ON_CPU : OBSERVED_END;
	}
	if (observation.kind && thread->is_sampled &&
	    observations_add(rebuild->err, observations, thread, observation) < 0)
		return -1;
	return observations_note_time(rebuild->err, observations, observation.snapshot, time);
}

bool sampled_events_observe(struct rebuild *rebuild, const struct edge *edge, uint64_t time,
			    const uint64_t *values)
{
	const uint32_t observed = 1 << EVENT_SAMPLE | 1 << EVENT_TIMED_CALL | 1 << EVENT_TRIGGER |
				  1 << EVENT_OFF_CPU | 1 << EVENT_ON_CPU | 1 << EVENT_EXEC |
				  1 << EVENT_EXIT;

	rebuild->observations.has_trace |= edge->kind == EVENT_RESUME;
	if (edge->kind >= EVENT_KIND_COUNT || !(observed >> edge->kind & 1))
		return false;
	if (observe(rebuild, edge, time, values) < 0)
		rebuild->failed = true;
	return edge->flags & EDGE_NO_TRACE;
}
