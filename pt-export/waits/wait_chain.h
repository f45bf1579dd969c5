/* Follows the waits of one call to the threads and goroutines that caused them.
 *
 * Blocked time is handed to the thread that ended it. Where that thread was running, its call path
 * is credited; where it was itself blocked, that part is handed on to its own waker. So every
 * nanosecond of a wait is credited once at each level:
 *
 *     handler  |-------------- blocked --------------|      WAIT 40 ms
 *     second   |------ blocked -----|-- second_work -|        WAKER second 40 ms
 *     first    |---- first_work ----|                           RUNNING second_work 18 ms
 *                                                               WAIT 22 ms
 *                                                                 WAKER first 22 ms
 *                                                                   RUNNING first_work 22 ms
 *
 * Waits at the same path, and those with the same waker, are summed in one link. A waker that
 * waited at the very same path only stood ahead in the queue, so its own waker takes its place. */
#pragma once

#include "pt-export/waits/goroutine_waits.h"

/* Adds the thread's waits between two times. The call ends at `limit`, and no retry after that is
 * its own. No two additions may overlap in time. */
int wait_chain_add_waits(struct error *err, struct wait_chain *chain, uint32_t track, uint64_t from,
			 uint64_t to, uint64_t limit);

/* Follows all that was added, here and by wait_chain_add_park, and settles the chain. */
int wait_chain_follow(struct error *err, struct wait_chain *chain);
