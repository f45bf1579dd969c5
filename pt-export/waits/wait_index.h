/* Every time that a thread was off the CPU, with what ended it.
 *
 *     start            woken             end
 *       |---- blocked ---|--- runnable ---|
 *
 * A preempted thread is runnable from the start. */
#pragma once

#include "pt-export/timeline/replay_window.h"
#include "pt-export/timeline/weights.h"
#include "pt-export/waits/waiting_paths.h"

/* What woke a thread, or ran in its place. */
struct waker {
	uint32_t cause; /* enum wait_cause, or 0 if it is not known */
	uint32_t pid, tid; /* UNKNOWN_ID unless it is a thread */
	uint32_t name; /* a text id */
	uint32_t track; /* NO_TRACK for a thread outside the recording */
	uint16_t is_inferred;
	uint16_t is_approximate; /* it preempted the thread, but others may have run too */
	uint64_t goroutine; /* its address if the waker is a goroutine, which has no thread */
};

/* Whether the recording may show what the waker did. */
static inline bool waker_is_recorded(const struct waker *waker)
{
	return waker->track != NO_TRACK || waker->goroutine;
}

/* Whether the waker is a Go thread, which may have run any number of goroutines before the one that
 * made the wake-up. */
static inline bool waker_hides_goroutine(const struct timeline *timeline, const struct waker *waker)
{
	return !waker->goroutine && waker->track != NO_TRACK &&
	       timeline->tracks.items[waker->track].runs_goroutines;
}

struct wait {
	uint64_t start, woken, end; /* `woken` is `end` if it is not known */
	/* A wait that times out and is begun again at once, at the same path, is one wait. */
	uint64_t first_try; /* when the first try began */
	bool is_retried; /* this try is not its last */
	bool is_between_tries; /* a short wait between two tries, and not a try itself */
	uint32_t inner_frames; /* see waiting_path_inner_frames */
	uint32_t recording, track, snapshot;
	uint32_t flags; /* of the [off-cpu] slice; CALL_UNFINISHED if the wait outlasts the trace */
	struct waiting_path path;
	uint32_t object; /* a text id: the file or the peer waited for, or 0 */
	struct waker waker; /* of a preempted thread: the one that ran longest in its place */
	uint32_t waker_path; /* where the waker was at `woken`; see wait_index_locate_wakers */
	bool waker_path_is_sampled;
	size_t first_preemption, preemption_count; /* in the index's `preemptions` */
};

/* Another thread had the CPU from `time` until the next preemption, or the end of the wait. */
struct preemption {
	uint64_t time;
	struct waker by;
};

/* A system call that may have woken another thread. */
struct waking_call {
	uint64_t start, end;
	uint32_t track;
	bool is_futex; /* else a write */
};

struct track_waits {
	size_t first, count; /* in the index's `waits` */
	uint64_t start, end; /* of all that the track holds */
	uint32_t same_tid; /* an earlier track of the recording with this tid, or NO_TRACK */
};

/* See sweep.c. */
struct path_sum {
	struct waiting_path path;
	struct weight weight;
};

struct sum_range {
	size_t first, end;
	bool is_known;
};

/* Built from the unfiltered timeline, so that it has every waker. */
struct wait_index {
	struct timeline *timeline;
	struct replay_index replay_index;
	struct waiting_paths paths;
	ARRAY(struct wait) waits; /* by track, then by time */
	ARRAY(struct preemption) preemptions;
	ARRAY(struct track_waits) tracks;
	ARRAY(struct waking_call) waking_calls; /* only where no wake-ups were recorded */
	struct map track_by_tid;
	ARRAY(struct path_sum) sums;
	ARRAY(struct sum_range) sum_ranges; /* two for each checkpoint */
	bool is_built;
};

static inline struct wait_index wait_index_init(struct timeline *timeline)
{
	return (struct wait_index){ timeline_unfiltered(timeline),
				    replay_index_init(timeline_unfiltered(timeline)),
				    .paths = waiting_paths_init(timeline->labels) };
}

void wait_index_free(struct wait_index *index);

/* The track's first wait that ends after `time`, or NULL. */
const struct wait *wait_index_first_after(const struct wait_index *index, uint32_t track,
					  uint64_t time);
/* The same track's next wait, or NULL. */
const struct wait *wait_index_next(const struct wait_index *index, const struct wait *wait);

/* Among the tries of this wait, the last that begins before `limit`. */
const struct wait *wait_last_try(const struct wait *wait, uint64_t limit);
/* The track's thread as a waker, with the name that it had at `time`. */
struct waker waker_of_track(const struct timeline *timeline, uint32_t track, uint64_t time);
/* When the nth thread that ran in a waiting one's place gave the CPU up. */
uint64_t wait_preemption_end(const struct wait_index *index, const struct wait *wait, size_t n);

/* Whether waits at the two paths are taken to be for one lock. A program may wrap all its locks in
 * a function or two, so three of its frames must agree. */
static inline bool is_same_queue(const struct wait_index *index, uint32_t a, uint32_t b)
{
	return waiting_paths_end_alike(&index->paths, a, b, 3);
}

static inline bool wait_has_woken_time(const struct wait *wait)
{
	return wait->flags & CALL_PREEMPTED || (wait->waker.cause && !wait->waker.is_inferred) ||
	       wait->woken < wait->end;
}

static inline const struct recording *wait_recording(const struct wait_index *index, uint32_t track)
{
	return timeline_recording_of(index->timeline, track);
}
