/* What is known of each goroutine, in a span or not. A wait for one is followed through this. */
#pragma once

#include "pt-export/timeline/timeline.h"

/* One goroutine's events, in order of time. */
struct goroutine_history {
	const struct goroutine_event *first, *end;
};

/* Call this after all goroutine events have been added to the unfiltered timeline. */
int goroutines_sort(struct error *err, struct timeline *timeline);
/* The history of the goroutine at `address` in the track's process. It begins with the last event
 * that is not after `time`, if there is one. */
struct goroutine_history goroutine_history(const struct timeline *timeline, uint32_t track,
					   uint64_t address, uint64_t time);
/* The stack with which the goroutine was parked until `release`, or 0 if it was not read. */
uint32_t goroutine_parked_stack(struct goroutine_history history,
				const struct goroutine_event *release);
/* The release that ended the wait that the goroutine was in at `time`; NULL if that is not known,
 * or came after `limit`. */
const struct goroutine_event *goroutine_find_release(struct goroutine_history history,
						     uint64_t time, uint64_t limit);
/* A wait that times out and is begun again at once, with the same stack, is one wait. For the
 * release of a try that began at `start`, this gives the release of the last try. It is NULL if
 * that is not known by `limit`, or if the last of several timed out too. */
const struct goroutine_event *goroutine_last_try(struct goroutine_history history,
						 const struct goroutine_event *release,
						 uint64_t start, uint64_t limit);
/* The sample of the goroutine on whose behalf the track's thread woke a thread at `time`, or
 * NULL. */
const struct goroutine_event *goroutine_find_waker(const struct timeline *timeline, uint32_t track,
						   uint64_t time);
/* The address of the goroutine whose span is the call between those two times, or 0. */
uint64_t goroutine_of_call(const struct timeline *timeline, uint32_t track, uint64_t start,
			   uint64_t end);
