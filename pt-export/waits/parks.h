/* A time for which a call was parked, and whether the kernel was why.
 *
 * A parked goroutine needs threads to go on: one to run its timer, and one to take it up again. So
 * its wait is prolonged while those lack a CPU, and while its process is stopped. */
#pragma once

#include "pt-export/waits/wait_index.h"

struct call_park {
	uint64_t from, to;
	uint64_t limit; /* the end of the call */
	uint64_t goroutine; /* or 0 if that is not known, or it is another kind of fiber */
	uint32_t track, next_track; /* the threads on which it parked and resumed (or NO_TRACK) */
	bool is_sampled; /* then its two ends are estimates */
};

/* Sets the park's two threads. `track` is a thread's or a span's, in the filtered timeline. */
void park_find_threads(struct timeline *timeline, uint32_t track, struct call_park *park);

struct park_delay {
	uint64_t time;
	uint64_t from, to; /* the thread was runnable for `time` between these */
	uint32_t track;
};

/* How long the park's process was stopped by a signal. */
uint64_t park_stopped_time(const struct wait_index *index, const struct call_park *park);
/* Whether the goroutine parked in runtime.Gosched, which is inlined and so has no frame. `caller`
 * is the function of the innermost frame. Every other way to park has a frame of the runtime's, and
 * most have a release. */
bool park_is_yield(const struct wait_index *index, const struct call_park *park,
		   const char *caller);
/* The longest that one thread which the goroutine needed was waiting for a CPU. */
struct park_delay park_find_delay(const struct wait_index *index, const struct call_park *park,
				  enum time_kind kind);
/* The wait from which the releasing thread had just come, or NULL. */
const struct wait *wait_before_release(const struct wait_index *index,
				       const struct goroutine_event *release);
