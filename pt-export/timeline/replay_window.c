#include "pt-export/timeline/replay_window.h"

#include "common/util/sort.h"

/* A checkpoint stores the whole stack, so deep stacks get fewer of them. */
#define STEPS_PER_CHECKPOINT 1024
#define STEPS_PER_STORED_CALL 64
/* Bundled calls count for less, as a bundle is quick to skip. They still count, because the ends of
 * a long wait are replayed up to a checkpoint. */
#define BUNDLED_CALLS_PER_STEP 16

/* Followed in the spool by `depth` calls, the outermost first. */
struct checkpoint {
	struct replay_place place;
	uint64_t depth;
};

void replay_index_free(struct replay_index *index)
{
	array_free(&index->checkpoints);
	array_free(&index->first_checkpoints);
	spool_free(&index->spool);
}

static size_t open_call_count(const struct replay *replay)
{
	return (size_t)(replay->top - replay->stack.items);
}

static int add_checkpoint(struct error *err, struct replay_index *index,
			  const struct replay *replay, uint64_t time)
{
	struct checkpoint checkpoint = { replay_tell(replay), open_call_count(replay) };
	uint64_t offset = spool_append(&index->spool, &checkpoint, sizeof(checkpoint));

	spool_append(&index->spool, replay->stack.items + 1,
		     checkpoint.depth * sizeof(struct call));
	return ARRAY_PUSH(err, &index->checkpoints, (struct checkpoint_entry){ time, offset });
}

/* Fills in `first_checkpoints` for the tracks before `end`. An empty track gets the same index as
 * the next. */
static int begin_tracks(struct error *err, struct replay_index *index, size_t end)
{
	while (index->first_checkpoints.count < end)
		if (ARRAY_PUSH(err, &index->first_checkpoints, index->checkpoints.count) < 0)
			return -1;
	return 0;
}

int replay_index_build(struct error *err, struct replay_index *index)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	uint64_t latest = 0, steps_left = 0;
	int step;

	if (index->first_checkpoints.count)
		return 0;
	if (replay_init_passing(err, &replay, index->timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		if (step == REPLAY_TRACK) {
			latest = steps_left = 0;
			if (begin_tracks(err, index, (size_t)replay.track_index + 1) < 0)
				return -1;
			continue;
		}
		if (step == REPLAY_TRACK_END)
			continue;
		if (step != REPLAY_SNAPSHOT)
			latest = max_u64(latest, replay.clock);
		if (step == REPLAY_BUNDLE)
			steps_left -= min_u64(replay.bundle.call_count / BUNDLED_CALLS_PER_STEP,
					      steps_left);
		if (replay.after_bundle || steps_left--)
			continue;
		steps_left =
			STEPS_PER_CHECKPOINT + STEPS_PER_STORED_CALL * open_call_count(&replay);
		if (add_checkpoint(err, index, &replay, latest) < 0)
			return -1;
	}
	if (step < 0 || spool_check(err, &index->spool) < 0)
		return -1;
	return begin_tracks(err, index, index->timeline->tracks.count + 1);
}

size_t replay_index_count_before(const struct replay_index *index, uint32_t track, uint64_t time)
{
	size_t first = index->first_checkpoints.items[track];
	size_t count = index->first_checkpoints.items[track + 1] - first;

	if (!count || !time)
		return first;
	return first + count_up_to(&index->checkpoints.items[first], count,
				   sizeof(struct checkpoint_entry), time - 1);
}

/* The track's last checkpoint before `time`, or else its first. NULL if the track is empty. */
static const struct checkpoint_entry *find_checkpoint(const struct replay_index *index,
						      uint32_t track, uint64_t time)
{
	size_t first = index->first_checkpoints.items[track];
	size_t end = replay_index_count_before(index, track, time);

	if (first == index->first_checkpoints.items[track + 1])
		return NULL;
	return &index->checkpoints.items[end > first ? end - 1 : first];
}

static int restore(struct error *err, struct replay *replay, struct spool *spool, uint64_t offset)
{
	struct checkpoint checkpoint;

	spool_read(spool, offset, &checkpoint, sizeof(checkpoint));
	if (spool_check(err, spool) < 0 ||
	    ARRAY_EXTEND(err, &replay->stack, checkpoint.depth + 1) < 0 ||
	    replay_seek(err, replay, &checkpoint.place) < 0)
		return -1;
	spool_read(spool, offset + sizeof(checkpoint), replay->stack.items + 1,
		   checkpoint.depth * sizeof(struct call));
	replay->top = replay->stack.items + checkpoint.depth;
	return spool_check(err, spool);
}

/* Returns 1 if the track has another step and that is before `end`, 0 if not, or -1. */
static int has_step_before(struct error *err, struct replay *replay, uint64_t end)
{
	while (!replay_has_step(replay)) {
		if (!replay->extent->header.next.size)
			return 0;
		if (replay_load_extent(err, replay, replay->extent->header.next) < 0)
			return -1;
	}
	if (replay_next_time(replay) >= end)
		return 0;
	replay->snapshot = replay->extent->header.snapshot;
	return 1;
}

/* As replay_read_step, but it opens a bundle that has a step at `limit` or later. */
static int read_step(struct error *err, struct replay *replay, uint64_t limit)
{
	int step = replay_read_step(err, replay);

	if (step != REPLAY_BUNDLE || replay_bundle_end(replay) < limit)
		return step;
	return replay_open_bundle(err, replay) < 0 ? -1 : REPLAY_DONE;
}

void replay_window_free(struct replay_window *window)
{
	replay_deinit(&window->replay);
}

int replay_window_aim(struct error *err, struct replay_window *window, struct replay_index *index,
		      uint32_t track, uint64_t from, uint64_t to)
{
	struct replay *replay = &window->replay;
	int more = 0;

	if (replay_index_build(err, index) < 0 ||
	    (!replay->timeline && replay_init_passing(err, replay, index->timeline) < 0))
		return -1;

	const struct checkpoint_entry *checkpoint = find_checkpoint(index, track, from);

	window->from = from;
	window->to = min_u64(to, UINT64_MAX - 1);
	window->closing = !checkpoint;
	replay->track_index = track;
	replay->track = &index->timeline->tracks.items[track];
	replay->top = replay->stack.items;
	if (checkpoint && restore(err, replay, &index->spool, checkpoint->offset) < 0)
		return -1;
	while (checkpoint && (more = has_step_before(err, replay, from)) > 0)
		if (read_step(err, replay, from) < 0)
			return -1;
	window->unannounced = open_call_count(replay);
	replay->top = replay->stack.items;
	*replay->top = (struct call){ 0 };
	return more;
}

static int announce_open_call(struct replay_window *window)
{
	struct replay *replay = &window->replay;
	struct call *call = replay->call = ++replay->top;

	window->unannounced--;
	window->entered_at = call->start;
	call->start = replay->time = window->from;
	call->counts_before = replay->counts;
	call->child_time = call->left_out = call->note = 0;
	call->flags = labels_get(replay->timeline->labels, call->label)->flags | CALL_CLIPPED;
	return REPLAY_ENTER;
}

int replay_window_next(struct error *err, struct replay_window *window)
{
	struct replay *replay = &window->replay;

	if (window->unannounced)
		return announce_open_call(window);
	while (!window->closing) {
		int more = has_step_before(err, replay, window->to + 1);
		int step = more > 0
				   ? read_step(err, replay, window->passes_bundles ? window->to : 0)
				   : more;

		window->closing = !more;
		window->entered_at = replay->time;
		if (step != REPLAY_DONE)
			return step;
	}
	if (!open_call_count(replay))
		return REPLAY_DONE;
	replay->clock = window->to;
	return replay_leave(replay, CALL_CLIPPED);
}
