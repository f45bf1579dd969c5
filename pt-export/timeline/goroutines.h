/* What is known of each goroutine, in a span or not. A wait for one is followed through this. */
#pragma once

#include "pt-export/timeline/timeline.h"

/* One goroutine's events, in order of time. */
struct goroutine_history {
	const struct goroutine_event *first, *end;
};

/* Once all of the unfiltered timeline's goroutine events are listed. */
void goroutines_sort(struct timeline *timeline);
/* Of the goroutine at that address in the track's process. It begins with the last event that is
 * not after `time`, if there is one. */
struct goroutine_history goroutine_history(const struct timeline *timeline, uint32_t track,
					   uint64_t address, uint64_t time);
/* For a release: the stack with which the goroutine had parked, or 0 if that was not read. */
uint32_t goroutine_parked_stack(struct goroutine_history history,
				const struct goroutine_event *release);
/* The release that ended the wait that the goroutine was in at `time`; NULL if that is not known,
 * or came after `limit`. */
const struct goroutine_event *goroutine_find_release(const struct timeline *timeline,
						     uint32_t track, uint64_t address,
						     uint64_t time, uint64_t limit);
