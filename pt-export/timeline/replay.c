#include "pt-export/timeline/replay.h"

int replay_init(struct error *err, struct replay *replay, struct timeline *timeline)
{
	*replay = (struct replay){ .timeline = timeline, .extent = malloc(sizeof(struct extent)) };
	if (!replay->extent)
		return error_memory(err);
	if (ARRAY_EXTEND(err, &replay->stack, 64) < 0)
		return -1;
	replay->top = replay->stack.items;
	return timeline_flush(err, timeline);
}

void replay_deinit(struct replay *replay)
{
	array_free(&replay->stack);
	free(replay->extent);
}

static int begin_track(struct replay *replay)
{
	const struct timeline *timeline = replay->timeline;

	while (replay->track_index < timeline->tracks.count &&
	       !timeline->tracks.items[replay->track_index].first.size)
		replay->track_index++;
	if (replay->track_index == timeline->tracks.count)
		return REPLAY_DONE;
	replay->track = &timeline->tracks.items[replay->track_index];
	replay->extent->header.next = replay->track->first;
	replay->counts = (struct event_counts){ 0 };
	replay->snapshot_told = false;
	*replay->top = (struct call){ 0 };
	return REPLAY_TRACK;
}

static int load_extent(struct error *err, struct replay *replay)
{
	struct extent_link link = replay->extent->header.next;

	spool_read(&replay->timeline->spool, link.offset, replay->extent, link.size);
	replay->position = replay->extent->steps;
	replay->end =
		replay->position + (link.size - sizeof(struct extent_header)) / sizeof(union step);
	return spool_check(err, &replay->timeline->spool);
}

static int grow_stack(struct error *err, struct replay *replay)
{
	size_t count = replay->stack.count;

	if (count > STACK_DEPTH_LIMIT)
		return refuse_deep_stack(err, replay->track->tid);
	if (ARRAY_EXTEND(err, &replay->stack, min_u64(2 * count, STACK_DEPTH_LIMIT + 1)) < 0)
		return -1;
	replay->top = &replay->stack.items[count - 1];
	return 0;
}

static int read_mark(struct replay *replay, union step step)
{
	replay->time = replay->extent->header.time + step.time;
	replay->mark.label = step.code >> STEP_KIND_BITS;
	replay->mark.value_count = replay->position++->value;
	for (size_t i = 0; i < replay->mark.value_count; i++)
		replay->mark.values[i] = replay->position++->value;
	return REPLAY_MARK;
}

/* Returns REPLAY_DONE for a step that the caller need not see. */
static int read_step(struct error *err, struct replay *replay)
{
	union step step = *replay->position++;

	switch (step.code & ((1 << STEP_KIND_BITS) - 1)) {
	case STEP_ENTER:
		if (replay->top == &ARRAY_LAST(&replay->stack) && grow_stack(err, replay) < 0)
			return -1;
		return replay_enter(replay, step);
	case STEP_LEAVE:
		return replay_leave(replay, step);
	case STEP_MARK:
		return read_mark(replay, step);
	default:
		replay->counts.instructions = replay->position++->value;
		replay->counts.cycles = replay->position++->value;
		return REPLAY_DONE;
	}
}

int replay_next_slowly(struct error *err, struct replay *replay)
{
	const struct extent_header *header = &replay->extent->header;

	if (!replay->track)
		return begin_track(replay);
	while (replay->position != replay->end || header->next.size) {
		if (replay->position != replay->end) {
			int step = read_step(err, replay);

			if (step != REPLAY_DONE)
				return step;
			continue;
		}
		if (load_extent(err, replay) < 0)
			return -1;
		if (replay->position != replay->end &&
		    (!replay->snapshot_told || replay->snapshot != header->snapshot)) {
			replay->snapshot_told = true;
			replay->snapshot = header->snapshot;
			replay->time = header->time + replay->position->time;
			return REPLAY_SNAPSHOT;
		}
	}
	replay->track = NULL;
	replay->track_index++;
	return REPLAY_TRACK_END;
}
