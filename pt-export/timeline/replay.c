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

int replay_init_passing(struct error *err, struct replay *replay, struct timeline *timeline)
{
	int result = replay_init(err, replay, timeline);

	replay->passes_bundles = true;
	return result;
}

void replay_deinit(struct replay *replay)
{
	array_free(&replay->stack);
	free(replay->extent);
	bundle_reader_free(&replay->bundle_reader);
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
	replay->position = replay->end = NULL;
	replay->counts = (struct event_counts){ 0 };
	replay->snapshot_told = false;
	*replay->top = (struct call){ 0 };
	return REPLAY_TRACK;
}

int replay_load_extent(struct error *err, struct replay *replay, struct extent_link link)
{
	replay->extent_link = link;
	replay->after_bundle = NULL;
	spool_read(&replay->timeline->spool, link.offset, replay->extent, link.size);
	replay->position = replay->extent->words;
	replay->clock = replay->extent->header.time;
	replay->running_on = replay->extent->header.running_on;
	replay->end =
		replay->position + (link.size - sizeof(struct extent_header)) / sizeof(uint32_t);
	return spool_check(err, &replay->timeline->spool);
}

struct replay_place replay_tell(const struct replay *replay)
{
	struct replay_place place = { replay->track->first, .calls_entered = replay->calls_entered,
				      .counts = replay->counts, .track = replay->track_index };

	if (replay->position) {
		place.extent = replay->extent_link;
		place.word = (uint64_t)(replay->position - replay->extent->words);
		place.clock = replay->clock;
	}
	return place;
}

int replay_seek(struct error *err, struct replay *replay, const struct replay_place *place)
{
	if (replay_load_extent(err, replay, place->extent) < 0)
		return -1;
	replay->position += place->word;
	replay->clock = place->word ? place->clock : replay->clock;
	replay->track_index = place->track;
	replay->track = &replay->timeline->tracks.items[place->track];
	replay->snapshot = replay->extent->header.snapshot;
	replay->calls_entered = place->calls_entered;
	replay->counts = place->counts;
	return 0;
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

/* The innermost call's self time so far. It caps a left-out wait, which can be longer if a window
 * clipped the call. */
static uint64_t self_time_so_far(const struct replay *replay)
{
	const struct call *call = replay->top;

	return replay->time -
	       min_u64(call->start + call->left_out + call->child_time, replay->time);
}

static int read_mark(struct replay *replay, uint32_t label)
{
	replay->time = replay->clock;
	replay->mark.label = label;
	replay->mark.value_count = *replay->position++;
	for (size_t i = 0; i < replay->mark.value_count; i++)
		replay->mark.values[i] = step_read_value(&replay->position);
	if (labels_get(replay->timeline->labels, label)->kind == LABEL_LEFT_OUT)
		replay->top->left_out += min_u64(replay->mark.values[0], self_time_so_far(replay));
	return REPLAY_MARK;
}

static int load_bundle(struct error *err, struct replay *replay)
{
	return bundle_load(err, &replay->bundle_reader,
			   &timeline_unfiltered(replay->timeline)->bundle_stores, &replay->bundle);
}

static void pass_bundle(struct replay *replay)
{
	memcpy(&replay->bundle, replay->position, sizeof(replay->bundle));
	replay->position += BUNDLE_WORDS;
	replay->time = replay->clock;
	replay->clock += replay->bundle.duration;
	replay->calls_entered += replay->bundle.call_count;
	replay->top->child_time += replay->bundle.call_time;
}

int replay_open_bundle(struct error *err, struct replay *replay)
{
	struct bundle_reader *reader = &replay->bundle_reader;

	if (load_bundle(err, replay) < 0 || bundle_unpack(err, reader, &replay->bundle) < 0)
		return -1;
	replay->clock = replay->time;
	replay->calls_entered -= replay->bundle.call_count;
	replay->top->child_time -= replay->bundle.call_time;
	replay->after_bundle = replay->position;
	replay->extent_end = replay->end;
	replay->position = reader->words.items;
	replay->end = reader->words.items + reader->words.count;
	return 0;
}

int replay_search_bundle(struct error *err, struct replay *replay, const bundle_search *search,
			 uint64_t stride)
{
	const struct bundle *bundle = &replay->bundle;

	if (!search->count)
		return 0;
	if (load_bundle(err, replay) < 0)
		return -1;
	for (size_t i = 0;
	     (i = bundle_find(&replay->bundle_reader, bundle, search, i)) < bundle->call_count; i++)
		if (call_is_picked(replay->calls_entered - bundle->call_count + i, stride))
			return replay_open_bundle(err, replay);
	return 0;
}

static int read_other(struct error *err, struct replay *replay, enum other_step step)
{
	if (step == STEP_COUNTS) {
		replay->counts.instructions = step_read_value(&replay->position);
		replay->counts.cycles = step_read_value(&replay->position);
		return REPLAY_DONE;
	}
	pass_bundle(replay);
	if (replay->passes_bundles && replay->top != replay->stack.items)
		return REPLAY_BUNDLE;
	return replay_open_bundle(err, replay) < 0 ? -1 : REPLAY_DONE;
}

bool replay_has_step(struct replay *replay)
{
	if (replay->position == replay->end && replay->after_bundle) {
		replay->position = TAKE(replay->after_bundle);
		replay->end = replay->extent_end;
	}
	return replay->position != replay->end;
}

int replay_read_step(struct error *err, struct replay *replay)
{
	uint32_t code = step_read(&replay->position, &replay->clock);

	switch (step_kind_of(code)) {
	case STEP_ENTER:
		if (replay->top == &ARRAY_LAST(&replay->stack) && grow_stack(err, replay) < 0)
			return -1;
		return replay_enter(replay, code >> STEP_KIND_BITS);
	case STEP_LEAVE:
		return replay_leave(replay, code >> STEP_KIND_BITS);
	case STEP_MARK:
		return read_mark(replay, code >> STEP_KIND_BITS);
	default:
		return read_other(err, replay, code >> STEP_KIND_BITS);
	}
}

uint64_t replay_next_time(const struct replay *replay)
{
	const uint32_t *position = replay->position;
	uint64_t clock = replay->clock;

	step_read(&position, &clock);
	return clock;
}

int replay_next_slowly(struct error *err, struct replay *replay)
{
	const struct extent_header *header = &replay->extent->header;

	if (!replay->track)
		return begin_track(replay);
	while (replay_has_step(replay) || header->next.size) {
		if (replay->position != replay->end) {
			int step = replay_read_step(err, replay);

			if (step != REPLAY_DONE)
				return step;
			continue;
		}
		if (replay_load_extent(err, replay, header->next) < 0)
			return -1;
		if (replay->position != replay->end &&
		    (!replay->snapshot_told || replay->snapshot != header->snapshot)) {
			replay->snapshot_told = true;
			replay->snapshot = header->snapshot;
			replay->time = replay_next_time(replay);
			return REPLAY_SNAPSHOT;
		}
	}
	replay->track = NULL;
	replay->track_index++;
	return REPLAY_TRACK_END;
}
