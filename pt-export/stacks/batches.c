#include "pt-export/stacks/batches.h"

#include "pt-export/stacks/dispatch.h"
#include "pt-export/stacks/fast_path.h"
#include "pt-export/stacks/frames.h"
#include "pt-export/stacks/gaps.h"
#include "pt-export/stacks/sampled_events.h"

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

static int note_name(struct rebuild *rebuild, const struct batch_progress *progress)
{
	struct timeline *timeline = rebuild->timeline;
	struct stack *stack = rebuild->stack;
	struct thread_name name = { stack->track, event_time(&progress->batch, 0), 0 };

	if (stack->thread_name == progress->thread_name)
		return 0;
	stack->thread_name = progress->thread_name;
	name.name = labels_add_text(timeline->labels,
				    catalog_string(rebuild->catalog, stack->thread_name));
	return ARRAY_PUSH(rebuild->err, &timeline->names, name);
}

static bool must_wait(struct rebuild *rebuild, struct batch_progress *progress, uint64_t horizon)
{
	uint32_t edge_id = progress->batch.events[progress->index].edge;
	const struct edge_action *action = &rebuild->actions.by_edge.items[edge_id];

	if (!action->kind && edge_actions_prepare(rebuild->err, &rebuild->actions, edge_id) < 0)
		rebuild->failed = true;
	if (action->kind != ACTION_SWITCH)
		return false;
	progress->switch_time = event_time(&progress->batch, progress->index);
	return progress->switch_time > horizon;
}

static struct cursor take_values(struct batch_progress *progress, const struct edge *edge)
{
	return cursor_over(cursor_span(&progress->values, edge->value_count * sizeof(uint64_t)));
}

/* A wake-up happens to a thread that is not running, so it tells nothing of its stack. */
static void list_wakeup(struct rebuild *rebuild, struct batch_progress *progress,
			const struct edge *edge)
{
	struct timeline *timeline = rebuild->timeline;
	struct cursor values = take_values(progress, edge);
	struct wakeup wakeup = {
		.time = event_time(&progress->batch, progress->index),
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

static void list_wait_object(struct rebuild *rebuild, struct batch_progress *progress,
			     const struct edge *edge)
{
	struct timeline *timeline = rebuild->timeline;
	struct wait_object object = {
		event_time(&progress->batch, progress->index), rebuild->stack->track,
		labels_add_text(timeline->labels, catalog_string(rebuild->catalog, edge->text))
	};

	take_values(progress, edge);
	if (ARRAY_PUSH(rebuild->err, &timeline->wait_objects, object) < 0)
		rebuild->failed = true;
}

/* A timer sample shows a thread that has had its CPU since before the recording began. */
static void list_sighting(struct rebuild *rebuild, const struct batch_progress *progress,
			  const struct edge *edge)
{
	const struct batch_header *header = &progress->batch.header;
	struct cursor values = progress->values;
	struct cpu_sighting sighting = {
		event_time(&progress->batch, progress->index),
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
	if (edge_actions_grow(rebuild->err, &rebuild->actions) < 0 ||
	    select_thread(rebuild, &batch->header) < 0)
		return -1;
	rebuild->shows_inlined_leaves = has_branches;
	rebuild->options.marks_branches &= has_branches;
	if (!progress->index) {
		progress->values = cursor_over(batch->values);
		begin_batch(rebuild, batch, progress->damage_count);
		if (note_name(rebuild, progress) < 0)
			return -1;
	}
	for (; progress->index < count && !rebuild->failed; progress->index++) {
		if (plain)
			progress->index = fast_path_follow(rebuild, batch, progress->index);
		if (progress->index == count || must_wait(rebuild, progress, horizon))
			break;
		const struct edge *edge =
			&rebuild->catalog->edges.items[batch->events[progress->index].edge];

		if (catalog_source(rebuild->catalog)->flags & SOURCE_CPU_WIDE)
			list_sighting(rebuild, progress, edge);
		if (is_wakeup_kind(edge->kind))
			list_wakeup(rebuild, progress, edge);
		else if (edge->kind == EVENT_SHORT_WAITS)
			sampled_events_note_short_waits(rebuild, take_values(progress, edge));
		else if (edge->kind == EVENT_WAIT_OBJECT)
			list_wait_object(rebuild, progress, edge);
		else if (edge->kind == EVENT_STAGE)
			sampled_events_note_stage(rebuild, edge, take_values(progress, edge));
		else if (edge->kind == EVENT_RELEASE)
			sampled_events_note_release(rebuild, edge,
						    event_time(batch, progress->index),
						    take_values(progress, edge));
		else
			dispatch_event(rebuild, batch, progress->index, &progress->values);
	}
	rebuild->timeline->end = max_u64(rebuild->timeline->end, rebuild->stack->time);
	if (rebuild->failed || spool_check(rebuild->err, &rebuild->timeline->spool) < 0)
		return -1;
	return progress->index < count;
}
