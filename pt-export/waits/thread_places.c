#include "pt-export/waits/thread_places.h"

#include "pt-export/timeline/replay_window.h"

/* A running thread's trace ends at its last sample, or when its ring was stopped. */
#define RUNNING_SLACK_NS 5000000

/* A thread that never runs again has no later event, so its last wait ends where it begins. */
static const struct wait *wait_at(const struct wait_index *index, uint32_t track, uint64_t time)
{
	const struct track_waits *own = &index->tracks.items[track];
	const struct wait *next = wait_index_first_after(index, track, time);
	size_t earlier = next ? (size_t)(next - index->waits.items) - own->first : own->count;

	if (next &&
	    (next->start <= time || (next->flags & CALL_UNFINISHED && next->start <= own->start)))
		return next;
	const struct wait *last = earlier ? &index->waits.items[own->first + earlier - 1] : NULL;

	return last && last->flags & CALL_UNFINISHED && (last->end >= own->end || last->end == time)
		       ? last
		       : NULL;
}

static int find_running_path(struct error *err, struct wait_index *index,
			     struct thread_place *place)
{
	AUTO(replay_window_free) struct replay_window window = { 0 };
	uint64_t time = place->since - !!place->since;
	int step;

	if (replay_window_aim(err, &window, &index->replay_index, place->track, time, time) < 0)
		return -1;
	while ((step = replay_window_next(err, &window)) > 0) {
		if (step == REPLAY_ENTER &&
		    waiting_path_of(err, &index->paths, &window.replay,
				    call_at_moment(index->timeline->labels, window.replay.call),
				    &place->path) < 0)
			return -1;
	}
	return step;
}

static int compare_states(const struct thread_place *a, const struct thread_place *b)
{
	return compare_u64(b->is_asked, a->is_asked) ?: compare_u64(a->state, b->state) ?:
	       compare_u64(a->path.kind.own, b->path.kind.own) ?: compare_u64(a->path.path, b->path.path);
}

bool thread_places_alike(const struct thread_place *a, const struct thread_place *b)
{
	return compare_states(a, b) == 0;
}

static int compare_places(const void *left, const void *right)
{
	const struct thread_place *a = left, *b = right;

	return compare_states(a, b) ?: compare_u64(a->track, b->track);
}

int thread_places_find(struct error *err, struct wait_index *index, uint32_t track, uint64_t time,
		       thread_place_list *places)
{
	for (uint32_t each = 0; each < index->tracks.count; each++) {
		const struct track_waits *range = &index->tracks.items[each];
		struct thread_place place = { each, .since = min_u64(range->end, time),
					      .is_asked = each == track };

		if (wait_recording(index, each) != wait_recording(index, track) ||
		    range->start > range->end)
			continue;
		const struct wait *wait = wait_at(index, each, time);

		if (wait) {
			place.path = wait->path;
			place.since = wait->start;
		} else if (range->start > time) {
			continue;
		} else {
			place.state = range->end + RUNNING_SLACK_NS < time ? THREAD_UNSEEN
									   : THREAD_RUNNING;
			if (find_running_path(err, index, &place) < 0)
				return -1;
			place.path.kind.own = TIME_COMPUTE;
		}
		if (ARRAY_PUSH(err, places, place) < 0)
			return -1;
	}
	ARRAY_SORT(places, compare_places);
	return 0;
}
