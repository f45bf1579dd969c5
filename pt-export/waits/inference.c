#include "pt-export/waits/inference.h"

#include "common/util/sort.h"
#include "pt-export/timeline/weights.h"

/* An idle CPU runs a woken thread well within this time. */
#define WAKEUP_LATENCY_NS 200000
/* A call that comes just before the end of a wait is evidence only if such calls are so rare during
 * the wait that chance would put one there less than once in this many waits. */
#define LEAST_ODDS 20

int inference_note_syscall(struct error *err, struct wait_index *index, const struct replay *replay)
{
	const struct call *call = replay->call;
	const struct labels *labels = index->timeline->labels;
	const char *name = labels_text(labels, labels_get(labels, call->label)->detail);
	struct waking_call waking = { call->start, replay->time, replay->track_index,
				      strcmp(name, "futex") == 0 };
	const struct wait *last =
		index->tracks.items[waking.track].count ? &ARRAY_LAST(&index->waits) : NULL;
	bool has_blocked = last && last->start >= call->start && !(last->flags & CALL_PREEMPTED);

	if (replay_recording(replay)->flags & SOURCE_WAKEUPS || call->flags & CALL_SAMPLED ||
	    has_blocked ||
	    !(waking.is_futex || starts_with(name, "write") || starts_with(name, "send")))
		return 0;
	return ARRAY_PUSH(err, &index->waking_calls, waking);
}

static int compare_calls(const void *left, const void *right)
{
	const struct waking_call *a = left, *b = right;

	return compare_u64(a->is_futex, b->is_futex) ?: compare_u64(a->start, b->start) ?: compare_u64(a->track, b->track);
}

static size_t count_calls_before(const struct wait_index *index, bool is_futex, uint64_t time)
{
	struct waking_call key = { .start = time, .is_futex = is_futex };

	return BISECT(i, 0, index->waking_calls.count,
		      compare_calls(&index->waking_calls.items[i], &key) < 0);
}

static void name_waker(const struct wait_index *index, const struct wait *wait, uint32_t track,
		       struct waker *ret)
{
	if (track == NO_TRACK)
		return;
	*ret = waker_of_track(index->timeline, track, wait->end);
	ret->is_inferred = true;
}

/* In a trace, the waker is the thread that made the only futex call or write just before the wait
 * ended. */
static void infer_from_calls(const struct wait_index *index, struct wait *wait, bool is_futex)
{
	uint64_t length = wait->end - wait->start;
	uint64_t window = min_u64(WAKEUP_LATENCY_NS, length / LEAST_ODDS);
	size_t first = count_calls_before(index, is_futex, wait->start);
	size_t recent = count_calls_before(index, is_futex, wait->end - window);
	size_t end = count_calls_before(index, is_futex, wait->end + 1);

	if (end != recent + 1 || (end - first) * window * LEAST_ODDS > length)
		return;
	const struct waking_call *call = &index->waking_calls.items[recent];
	const struct track *own = &index->timeline->tracks.items[wait->track];
	const struct track *other = &index->timeline->tracks.items[call->track];

	if (other == own || other->recording != own->recording ||
	    (is_futex && other->pid != own->pid))
		return;
	name_waker(index, wait, call->track, &wait->waker);
	wait->woken = min_u64(call->end, wait->end);
}

/* How long the thread was running or preempted between two times. Where its short waits were only
 * summed, its samples must tell. */
static uint64_t time_awake(const struct wait_index *index, uint32_t track, uint64_t from,
			   uint64_t to)
{
	uint64_t blocked = 0, preempted = 0;

	from = max_u64(from, index->tracks.items[track].start);
	to = min_u64(to, index->tracks.items[track].end);
	if (from >= to)
		return 0;
	for (const struct wait *own = wait_index_first_after(index, track, from);
	     own && own->start < to; own = wait_index_next(index, own))
		*(own->flags & CALL_PREEMPTED ? &preempted : &blocked) +=
			min_u64(own->end, to) - max_u64(own->start, from);
	if (index->timeline->tracks.items[track].has_short_waits)
		return preempted + running_time_between(index->timeline, track, from, to);
	return to - from - blocked;
}

/* The one other thread of the process that was awake for more than `least` of the wait, if any. */
static uint32_t find_only_awake(const struct wait_index *index, const struct wait *wait,
				uint64_t least)
{
	const struct track *own = &index->timeline->tracks.items[wait->track];
	uint32_t only = NO_TRACK;

	ARRAY_EACH(other, &index->timeline->tracks) {
		uint32_t track = (uint32_t)(other - index->timeline->tracks.items);

		if (other == own || other->recording != own->recording || other->pid != own->pid ||
		    time_awake(index, track, wait->start, wait->woken) <= least)
			continue;
		if (only != NO_TRACK)
			return NO_TRACK;
		only = track;
	}
	return only;
}

/* With samples, a wait that only a thread can end is put down to the only other thread that ran. */
static void infer_from_switches(const struct wait_index *index, struct wait *wait)
{
	name_waker(index, wait, find_only_awake(index, wait, 0), &wait->waker);
}

void inference_find_gil_holder(const struct wait_index *index, const struct wait *wait,
			       struct waker *ret)
{
	uint64_t half = (wait->woken - wait->start) / 2;

	if (ret->track != NO_TRACK &&
	    time_awake(index, ret->track, wait->start, wait->woken) > half)
		return;
	*ret = wait->waker;
	name_waker(index, wait, find_only_awake(index, wait, half), ret);
}

void inference_find_lock_holder(const struct wait_index *index, const struct wait *last_try,
				struct waker *ret)
{
	uint64_t length = last_try->woken - last_try->first_try, margin = length / LEAST_ODDS;
	bool has_timed_out = last_try->waker.cause == WAIT_TIMER;
	/* A try that times out just before the lock is given up is not woken, and yet gets it. */
	uint64_t earliest = last_try->end + (has_timed_out ? margin : 0);
	uint64_t since = has_timed_out ? last_try->start : last_try->woken - margin;

	for (uint32_t track = 0; last_try->path.path && track < index->tracks.count; track++) {
		const struct wait *other = wait_index_first_after(index, track, since);

		for (; other && other->recording == last_try->recording && other != last_try &&
		       other->start < earliest;
		     other = wait_index_next(index, other)) {
			if (!is_same_queue(index, other->path.path, last_try->path.path) ||
			    other->waker.cause != WAIT_THREAD ||
			    other->waker.track == last_try->track ||
			    other->flags & CALL_PREEMPTED || other->woken < since ||
			    other->woken >= earliest ||
			    other->first_try > last_try->first_try + length / 2 ||
			    (last_try->waker.cause == WAIT_THREAD &&
			     other->woken >= last_try->woken))
				continue;
			earliest = other->woken;
			*ret = other->waker;
			ret->is_inferred |= ret->tid != last_try->waker.tid;
		}
	}
}

/* The track's last wait that was no preemption, or NULL. */
static const struct wait *last_blocking(const struct wait_index *index, uint32_t track)
{
	const struct track_waits *own = &index->tracks.items[track];

	for (size_t i = own->first + own->count; i-- > own->first;) {
		if (!(index->waits.items[i].flags & CALL_PREEMPTED))
			return &index->waits.items[i];
	}
	return NULL;
}

/* A thread that ends its process wakes the others so that they die. The last to go wakes those who
 * waited for the process or for its pipes. */
static void infer_from_exit(const struct wait_index *index, struct wait *wait)
{
	const struct track *tracks = index->timeline->tracks.items,
			   *last = &tracks[wait->waker.track];
	const struct wait *killed = NULL;

	for (uint32_t track = 0; track < index->tracks.count; track++) {
		if (tracks[track].recording != last->recording || tracks[track].pid != last->pid ||
		    tracks[track].span)
			continue;
		if (index->tracks.items[track].end > wait->woken)
			return;

		const struct wait *each = last_blocking(index, track);

		if (each && each->waker.track != NO_TRACK && each->waker.pid == last->pid &&
		    (!killed || each->woken > killed->woken))
			killed = each;
	}

	const struct wait *own = last_blocking(index, wait->waker.track);

	/* A join is no kill. Nor is a wake-up after which the last thread slept or worked on. */
	if (killed && killed->path.kind.own != TIME_JOIN && (!own || own->woken <= killed->woken) &&
	    time_awake(index, wait->waker.track, killed->woken, wait->woken) <
		    (wait->woken - wait->start) / LEAST_ODDS)
		wait->waker = killed->waker;
}

void inference_find_wakers(struct wait_index *index)
{
	ARRAY_SORT(&index->waking_calls, compare_calls);
	ARRAY_EACH(wait, &index->waits) {
		enum time_kind kind = wait->path.kind.own;

		if (wait->waker.track != NO_TRACK && !(wait->flags & CALL_PREEMPTED) &&
		    wait->waker.pid != index->timeline->tracks.items[wait->track].pid &&
		    index->tracks.items[wait->waker.track].end <= wait->woken)
			infer_from_exit(index, wait);
		if (wait_recording(index, wait->track)->flags & SOURCE_WAKEUPS ||
		    wait->flags & CALL_UNFINISHED)
			continue;
		if (kind == TIME_SLEEP) {
			wait->waker.cause = WAIT_TIMER;
			wait->waker.is_inferred = true;
		} else if (wait->path.is_sampled) {
			if (wait->path.kind.has_no_timeout && kind != TIME_PREEMPTED)
				infer_from_switches(index, wait);
		} else if (time_kind_is_lock(kind) || kind == TIME_CONDITION ||
			   kind == TIME_FUTEX) {
			infer_from_calls(index, wait, true);
		} else if (kind == TIME_IO || kind == TIME_POLL) {
			infer_from_calls(index, wait, false);
		}
	}
}
