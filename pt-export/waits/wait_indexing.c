#include "pt-export/waits/wait_indexing.h"

#include "pt-export/timeline/goroutines.h"
#include "pt-export/waits/inference.h"

/* A waker can be so quick that the kernel records the wake-up before the thread has left the CPU.
 */
#define EARLY_WAKEUP_NS 50000
/* Between two tries, a thread runs or blocks for less than the first try's length divided by
 * this. */
#define RETRY_DIVISOR 4

/* ---- Listing the waits */

static uint64_t tid_key(const struct wait_index *index, uint32_t track, uint32_t tid)
{
	return (uint64_t)index->timeline->tracks.items[track].recording << 32 | tid;
}

static int begin_track(struct error *err, struct wait_index *index, const struct replay *replay)
{
	uint64_t key = tid_key(index, replay->track_index, replay->track->tid);

	index->tracks.items[replay->track_index] = (struct track_waits){
		.first = index->waits.count,
		.start = UINT64_MAX,
		.same_tid = (uint32_t)map_get(&index->track_by_tid, key) - 1,
	};
	return map_put(err, &index->track_by_tid, key, (uint64_t)replay->track_index + 1);
}

static int add_wait(struct error *err, struct wait_index *index, const struct replay *replay)
{
	struct call *call = replay->call;
	struct wait wait = { .start = call->start,
			     .woken = call->flags & CALL_PREEMPTED ? call->start : replay->time,
			     .end = replay->time,
			     .first_try = call->start,
			     .recording = replay->track->recording,
			     .track = replay->track_index,
			     .snapshot = call->snapshot,
			     .flags = call->flags,
			     .waker = { 0, UNKNOWN_ID, UNKNOWN_ID, .track = NO_TRACK } };

	if (waiting_path_of(err, &index->paths, replay, call, &wait.path) < 0)
		return -1;
	wait.inner_frames = waiting_path_inner_frames(replay, call);
	if (call->flags & CALL_PREEMPTED)
		wait.path.kind.own = TIME_PREEMPTED;
	index->tracks.items[wait.track].count++;
	return ARRAY_PUSH(err, &index->waits, wait);
}

static int list_waits(struct error *err, struct wait_index *index)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	int step;

	if (replay_init_passing(err, &replay, index->timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		if (step == REPLAY_TRACK && begin_track(err, index, &replay) < 0)
			return -1;
		if (step != REPLAY_LEAVE)
			continue;
		struct track_waits *track = &index->tracks.items[replay.track_index];
		uint32_t kind = labels_get(index->timeline->labels, replay.call->label)->kind;

		track->start = min_u64(track->start, replay.call->start);
		track->end = replay.time;
		if ((kind == LABEL_OFF_CPU && add_wait(err, index, &replay) < 0) ||
		    (kind == LABEL_SYSCALL && inference_note_syscall(err, index, &replay) < 0))
			return -1;
	}
	return step;
}

/* ---- Joining them to the wake-ups */

static struct waker waker_of(const struct wait_index *index, const struct wakeup *wakeup)
{
	struct waker waker = { wakeup->cause & ~WAIT_APPROXIMATE,
			       wakeup->pid,
			       wakeup->tid,
			       wakeup->name,
			       NO_TRACK,
			       .is_approximate = !!(wakeup->cause & WAIT_APPROXIMATE) };
	uint32_t track = (uint32_t)map_get(&index->track_by_tid,
					   tid_key(index, wakeup->track, wakeup->tid)) -
			 1;

	/* Every CPU's idle task has the tid 0. */
	if (wakeup->tid == UNKNOWN_ID || !wakeup->tid)
		return waker;
	/* A tid can be used again. */
	while (track != NO_TRACK && index->tracks.items[track].same_tid != NO_TRACK &&
	       index->tracks.items[track].start > wakeup->time)
		track = index->tracks.items[track].same_tid;
	if (track == NO_TRACK)
		return waker;
	waker.track = track;
	waker.pid = index->timeline->tracks.items[track].pid;
	waker.name = waker.name ?: timeline_thread_name(index->timeline, track, wakeup->time, NULL);
	return waker;
}

static int take_wakeup(struct error *err, struct wait_index *index, struct wait *wait,
		       const struct wakeup *wakeup)
{
	uint64_t time = max_u64(wakeup->time, wait->start);

	if (wakeup->cause == WAIT_STOPPED) {
		if (!(wait->flags & CALL_PREEMPTED))
			wait->path.kind.own = TIME_STOPPED;
		return 0;
	}
	if (wakeup->cause == WAIT_THROTTLED && wait->flags & CALL_PREEMPTED)
		wait->path.kind.own = TIME_THROTTLED;
	if ((wakeup->cause & ~WAIT_APPROXIMATE) != WAIT_PREEMPTED &&
	    wakeup->cause != WAIT_THROTTLED) {
		if (!(wait->flags & CALL_PREEMPTED)) {
			wait->woken = time;
			wait->waker = waker_of(index, wakeup);
		}
		return 0;
	}
	if (!wait->preemption_count++)
		wait->first_preemption = index->preemptions.count;
	return ARRAY_PUSH(err, &index->preemptions,
			  (struct preemption){ time, waker_of(index, wakeup) });
}

static void choose_longest_preemption(const struct wait_index *index, struct wait *wait)
{
	uint64_t longest = 0;

	for (size_t i = 0; i < wait->preemption_count; i++) {
		const struct preemption *each =
			&index->preemptions.items[wait->first_preemption + i];
		uint64_t length = wait_preemption_end(index, wait, i) - each->time;

		if (length >= longest) {
			longest = length;
			wait->waker = each->by;
		}
	}
}

static int compare_wakeups(const void *left, const void *right)
{
	const struct wakeup *a = left, *b = right;

	return compare_u64(a->track, b->track) ?: compare_u64(a->time, b->time) ?: compare_u64(a->cause, b->cause);
}

static int join_wakeups(struct error *err, struct wait_index *index)
{
	typeof(index->timeline->wakeups) *wakeups = &index->timeline->wakeups;
	size_t next = 0;

	ARRAY_SORT(wakeups, compare_wakeups);
	ARRAY_EACH(wait, &index->waits) {
		for (; next < wakeups->count; next++) {
			const struct wakeup *wakeup = &wakeups->items[next];

			if (wakeup->track > wait->track ||
			    (wakeup->track == wait->track && wakeup->time > wait->end))
				break;
			if (wakeup->track == wait->track &&
			    wakeup->time + EARLY_WAKEUP_NS >= wait->start &&
			    take_wakeup(err, index, wait, wakeup) < 0)
				return -1;
		}
		if (wait->flags & CALL_PREEMPTED)
			choose_longest_preemption(index, wait);
	}
	return 0;
}

static void join_objects(struct wait_index *index)
{
	ARRAY_EACH(object, &index->timeline->wait_objects) {
		const struct wait *wait =
			wait_index_first_after(index, object->track, object->time);

		if (wait && wait->start <= object->time + EARLY_WAKEUP_NS &&
		    !(wait->flags & CALL_PREEMPTED))
			index->waits.items[wait - index->waits.items].object = object->text;
	}
}

/* A try for a lock that no thread is known to have ended did not get the lock. */
static bool may_have_timed_out(const struct wait *wait)
{
	return time_kind_is_lock(wait->path.kind.own)
		       ? wait->waker.cause != WAIT_THREAD
		       : wait->waker.cause == WAIT_TIMER && wait->path.kind.own != TIME_SLEEP;
}

/* Between two tries a thread may block briefly for something else, such as the lock's own latch.
 * That can be at the same path, so a wait with the same inner frames is preferred as the next
 * try. */
static struct wait *find_next_try(const struct wait_index *index, struct wait *try)
{
	struct wait *first = NULL;
	uint64_t between = 0;

	for (struct wait *wait = try + 1; wait_index_next(index, wait - 1); wait++) {
		between += wait->start - wait[-1].end;
		if (between > (try->end - try->start) / RETRY_DIVISOR)
			break;
		if (wait->flags & CALL_PREEMPTED)
			continue;
		if (wait->path.path == try->path.path && wait->inner_frames == try->inner_frames)
			return wait;
		first = first ?: wait;
		between += wait->end - wait->start;
	}
	return first && first->path.path == try->path.path ? first : NULL;
}

static void find_retries(struct wait_index *index)
{
	ARRAY_EACH(wait, &index->waits) {
		struct wait *next = !wait->is_between_tries && !(wait->flags & CALL_PREEMPTED) &&
						    wait->path.path && may_have_timed_out(wait)
					    ? find_next_try(index, wait)
					    : NULL;

		if (!next)
			continue;
		wait->is_retried = true;
		next->first_try = wait->first_try;
		while (--next != wait)
			next->is_between_tries = true;
	}
}

int wait_index_build(struct error *err, struct wait_index *index)
{
	if (index->is_built)
		return 0;
	index->is_built = true;
	if (goroutines_sort(err, index->timeline) < 0 ||
	    ARRAY_EXTEND(err, &index->tracks, index->timeline->tracks.count) < 0 ||
	    list_waits(err, index) < 0 || join_wakeups(err, index) < 0)
		return -1;
	join_objects(index);
	inference_find_wakers(index);
	find_retries(index);
	return 0;
}

/* ---- Where the wakers were */

struct waker_query {
	uint32_t track;
	uint64_t time;
	struct wait *wait;
};

static int compare_queries(const void *left, const void *right)
{
	const struct waker_query *a = left, *b = right;

	return compare_u64(a->track, b->track) ?: compare_u64(a->time, b->time);
}

int wait_index_locate_wakers(struct error *err, struct wait_index *index)
{
	AUTO(array_free) ARRAY(struct waker_query) queries = { 0 };
	AUTO(replay_deinit) struct replay replay = { 0 };
	size_t next = 0;
	int step = 0;

	ARRAY_EACH(wait, &index->waits) {
		uint64_t time = wait->flags & CALL_PREEMPTED
					? wait->start + (wait->end - wait->start) / 2
					: wait->woken;

		if (wait->waker.track != NO_TRACK &&
		    ARRAY_PUSH(err, &queries,
			       (struct waker_query){ wait->waker.track, time, wait }) < 0)
			return -1;
	}
	ARRAY_SORT(&queries, compare_queries);
	if (replay_init_passing(err, &replay, index->timeline) < 0)
		return -1;
	while (next < queries.count && (step = replay_next(err, &replay)) > 0) {
		if (step == REPLAY_BUNDLE && queries.items[next].track <= replay.track_index &&
		    queries.items[next].time <= replay_bundle_end(&replay) &&
		    replay_open_bundle(err, &replay) < 0)
			return -1;
		for (; (step == REPLAY_ENTER || step == REPLAY_LEAVE) && next < queries.count;
		     next++) {
			const struct waker_query *query = &queries.items[next];
			struct waiting_path path;

			if (query->track < replay.track_index)
				continue;
			if (query->track > replay.track_index || query->time > replay.time)
				break;
			if (waiting_path_of(err, &index->paths, &replay,
					    call_at_moment(index->timeline->labels,
							   replay_call_before(&replay, step)),
					    &path) < 0)
				return -1;
			query->wait->waker_path = path.path;
			query->wait->waker_path_is_sampled = path.is_sampled;
		}
	}
	return step < 0 ? -1 : 0;
}
