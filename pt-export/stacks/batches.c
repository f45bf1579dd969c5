#include "pt-export/stacks/batches.h"

#include "pt-export/stacks/dispatch.h"
#include "pt-export/stacks/fast_path.h"
#include "pt-export/stacks/frames.h"
#include "pt-export/stacks/gaps.h"
#include "pt-export/stacks/sampled_events.h"

static int select_thread(struct rebuild *rebuild, const struct held_batch *held)
{
	struct timeline *timeline = rebuild->timeline;
	const struct batch_header *header = &held->batch.header;
	const struct thread *thread = &held->context.thread;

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

/* Closes the thread's open frames if its trace starts afresh, or puts them in doubt after damage.
 * That comes before the new snapshot is selected, because they belong to the old one. */
static void begin_batch(struct rebuild *rebuild, const struct batch *batch, unsigned damage_count)
{
	struct stack *stack = rebuild->stack;
	uint64_t time = event_time(batch, 0);

	if (starts_afresh(&rebuild->catalog->edges.items[batch->events[0].edge]))
		gap_end_stack(rebuild, CALL_UNFINISHED);
	if (stack->frames.count && stack->damage_seen != damage_count &&
	    frames_reserve(rebuild, stack->frames.count))
		dispatch_damage(rebuild, max_u64(time, stack->time) - stack->time);
	stack->damage_seen = damage_count;
	stack->snapshot = batch->header.snapshot;
	timeline_select(rebuild->timeline, stack->track, stack->snapshot);
	rebuild->timeline->start = min_u64(rebuild->timeline->start, time);
}

static int note_name(struct rebuild *rebuild, const struct held_batch *held)
{
	struct timeline *timeline = rebuild->timeline;
	struct stack *stack = rebuild->stack;
	struct thread_name name = { stack->track, event_time(&held->batch, 0), 0 };

	if (stack->thread_name == held->context.thread.name)
		return 0;
	stack->thread_name = held->context.thread.name;
	name.name = labels_add_text(timeline->labels,
				    catalog_string(rebuild->catalog, stack->thread_name));
	return ARRAY_PUSH(rebuild->err, &timeline->names, name);
}

static bool must_wait(struct rebuild *rebuild, struct held_batch *held, uint64_t horizon)
{
	uint32_t edge_id = held->batch.events[held->index].edge;
	const struct edge_action *action = &rebuild->actions.by_edge.items[edge_id];

	if (!action->kind &&
	    (edge_actions_prepare(rebuild->err, &rebuild->actions, edge_id) < 0 ||
	     bundler_learn(rebuild->err, rebuild->bundler, &rebuild->actions, edge_id) < 0))
		rebuild->failed = true;
	if (action->kind != ACTION_SWITCH)
		return false;
	held->switch_time = event_time(&held->batch, held->index);
	return held->switch_time > horizon;
}

static struct cursor take_values(struct held_batch *held, const struct edge *edge)
{
	return cursor_over(cursor_span(&held->values, edge->value_count * sizeof(uint64_t)));
}

/* A wake-up happens to a thread that is not running, so it says nothing about its stack. */
static void list_wakeup(struct rebuild *rebuild, struct held_batch *held, const struct edge *edge)
{
	struct timeline *timeline = rebuild->timeline;
	struct cursor values = take_values(held, edge);
	struct wakeup wakeup = {
		.time = event_time(&held->batch, held->index),
		.track = rebuild->stack->track,
		.cause = edge->detail,
		.name = labels_add_text(timeline->labels,
					catalog_string(rebuild->catalog, edge->text)),
	};

	wakeup.pid = (uint32_t)cursor_u64(&values);
	wakeup.tid = (uint32_t)cursor_u64(&values);
	if (ARRAY_PUSH(rebuild->err, &timeline->wakeups, wakeup) < 0)
		rebuild->failed = true;
}

static void list_wait_object(struct rebuild *rebuild, struct held_batch *held,
			     const struct edge *edge)
{
	struct timeline *timeline = rebuild->timeline;
	struct wait_object object = {
		event_time(&held->batch, held->index), rebuild->stack->track,
		labels_add_text(timeline->labels, catalog_string(rebuild->catalog, edge->text))
	};

	take_values(held, edge);
	if (ARRAY_PUSH(rebuild->err, &timeline->wait_objects, object) < 0)
		rebuild->failed = true;
}

/* Notes which thread is on the CPU. A timer sample counts, since it reveals a thread that has had
 * its CPU since before the recording began. */
static void list_sighting(struct rebuild *rebuild, const struct held_batch *held,
			  const struct edge *edge)
{
	const struct batch_header *header = &held->batch.header;
	struct cursor values = held->values;
	struct cpu_sighting sighting = {
		event_time(&held->batch, held->index),
		(uint32_t)rebuild->timeline->recordings.count,
		header->snapshot,
		header->cpu,
		rebuild->stack->track,
		.leaves = edge->kind == EVENT_OFF_CPU || edge->kind == EVENT_EXIT,
	};

	if (header->cpu != UNKNOWN_ID &&
	    (sighting.leaves || edge->kind == EVENT_ON_CPU ||
	     (edge->kind == EVENT_SAMPLE && cursor_u64(&values) == SAMPLE_TIMER)) &&
	    ARRAY_PUSH(rebuild->err, &rebuild->timeline->sightings, sighting) < 0)
		rebuild->failed = true;
}

/* The index of the event at which the next bundle begins, or the batch ends. */
static size_t unbundled_end(const struct held_batch *held)
{
	return held->next_bundle < held->bundling.found.count
		       ? held->bundling.found.items[held->next_bundle].first
		       : held->batch.header.event_count;
}

/* Follows the bundle that begins at the next event, if there is one and the stack can take it. */
static bool follow_bundle(struct rebuild *rebuild, struct held_batch *held)
{
	struct stack *stack = rebuild->stack;

	if (held->index != unbundled_end(held))
		return false;

	const struct bundled_events *row = &held->bundling.found.items[held->next_bundle++];

	if (!stack->frames.count || stack_top(stack)->flags & FRAME_AWAITS_BRANCH ||
	    stack->frames.count + BUNDLED_CALL_EVENTS > STACK_DEPTH_LIMIT ||
	    event_time(&held->batch, row->first) < stack->time)
		return false;
	stack_top(stack)->call_sites |= row->call_sites;
	stack->time = event_time(&held->batch, row->last);
	timeline_bundle(rebuild->timeline, row->start, &row->bundle);
	held->index = row->last;
	return true;
}

static void follow_event(struct rebuild *rebuild, struct held_batch *held)
{
	const struct batch *batch = &held->batch;
	const struct edge *edge = &rebuild->catalog->edges.items[batch->events[held->index].edge];

	if (catalog_source(rebuild->catalog)->flags & SOURCE_CPU_WIDE)
		list_sighting(rebuild, held, edge);
	if (is_wakeup_kind(edge->kind))
		list_wakeup(rebuild, held, edge);
	else if (edge->kind == EVENT_SHORT_WAITS)
		sampled_events_note_short_waits(rebuild, take_values(held, edge));
	else if (edge->kind == EVENT_WAIT_OBJECT)
		list_wait_object(rebuild, held, edge);
	else if (edge->kind == EVENT_STAGE)
		sampled_events_note_stage(rebuild, edge, take_values(held, edge));
	else if (edge->kind == EVENT_RELEASE)
		sampled_events_note_release(rebuild, edge, event_time(batch, held->index),
					    take_values(held, edge));
	else
		dispatch_event(rebuild, batch, held->index, &held->values);
}

static bool has_branches(const struct rebuild *rebuild)
{
	return catalog_source(rebuild->catalog)->flags & (SOURCE_BRANCHES | SOURCE_INSNS);
}

int batch_begin(struct rebuild *rebuild, struct held_batch *held)
{
	batch_parse(buffer_span(&held->payload), &held->batch);
	held->index = held->next_bundle = 0;
	held->values = cursor_over(held->batch.values);
	/* Counts, inlined calls and branch marks all put more than calls and returns on the
	 * timeline. */
	held->is_plain = !held->batch.counts && !held->context.has_inlined_calls &&
			 !(rebuild->options.marks_branches && has_branches(rebuild));
	rebuild->timeline->event_count += held->batch.header.event_count;
	held->bundling.found.count = 0;
	if (!held->is_plain || rebuild->timeline->event_count <= rebuild->options.unbundled_events)
		return 0;
	return bundling_begin(rebuild->err, &held->bundling, rebuild->bundler, rebuild->catalog,
			      &held->batch);
}

int batch_follow(struct rebuild *rebuild, struct held_batch *held, uint64_t horizon)
{
	size_t count = held->batch.header.event_count;

	if (!count)
		return 0;
	if (edge_actions_grow(rebuild->err, &rebuild->actions) < 0 ||
	    select_thread(rebuild, held) < 0)
		return -1;
	rebuild->has_inlined_calls = held->context.has_inlined_calls;
	rebuild->shows_inlined_leaves = has_branches(rebuild);
	rebuild->options.marks_branches &= has_branches(rebuild);
	if (!held->index) {
		begin_batch(rebuild, &held->batch, held->context.damage_count);
		if (note_name(rebuild, held) < 0 ||
		    bundling_finish(rebuild->err, &held->bundling) < 0)
			return -1;
	}
	for (; held->index < count && !rebuild->failed; held->index++) {
		if (held->is_plain)
			held->index = fast_path_follow(rebuild, &held->batch, held->index,
						       unbundled_end(held));
		if (held->index == count)
			break;
		if (follow_bundle(rebuild, held))
			continue;
		if (must_wait(rebuild, held, horizon))
			break;
		follow_event(rebuild, held);
	}
	rebuild->timeline->end = max_u64(rebuild->timeline->end, rebuild->stack->time);
	if (rebuild->failed || spool_check(rebuild->err, &rebuild->timeline->spool) < 0)
		return -1;
	return held->index < count;
}

void batch_free(struct held_batch *held)
{
	bundling_free(&held->bundling);
	buffer_free(&held->payload);
	*held = (struct held_batch){ 0 };
}
