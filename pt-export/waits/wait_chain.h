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

#include "pt-export/timeline/weights.h"
#include "pt-export/waits/wait_index.h"

/* What is under a twentieth of a call, or of a wait, is too small to tell of. */
#define SMALLEST_SHARE 20

enum link_kind {
	LINK_WAIT, /* of `time_kind`, at `path` */
	LINK_WAKER, /* the blocked part of the wait above, and what ended it */
	LINK_RUNNABLE, /* the rest of it */
	LINK_PREEMPTER, /* a thread that had the CPU instead */
	LINK_HOST, /* the thread on which a fiber had parked */
	LINK_RUNNING, /* time that the thread above spent at `path` */
};

/* A hash key, so it has no padding. */
struct link_key {
	uint32_t parent; /* a lower id, or 0 for one of the call's own waits */
	uint32_t kind, time_kind, path;
	struct waker waker;
};

struct chain_link {
	struct link_key key;
	uint32_t top; /* the call's own wait that this link is part of */
	uint64_t time, count;
	/* LINK_RUNNING has its own samples. The link above has them all, and the running time. */
	struct weight weight;
	enum time_kind running_kind; /* of LINK_RUNNING */
	uint32_t release_path; /* where a goroutine ended the wait, or 0 */
	bool is_sampled; /* then `count` is not known */
	bool has_ended; /* one of its waits did, before the trace ended */
	bool is_retried; /* its waits timed out, and were begun again */
};

/* A waker's or a preempter's time that is yet to be credited to what it did then. */
struct chain_turn {
	uint64_t from, to;
	uint64_t limit; /* when the whole wait ended, of which this may be one try */
	uint32_t track, link;
	uint32_t queue; /* stands for the place of the wait that it ended */
};

typedef ARRAY(struct chain_turn) turn_list;

/* Set the first two, and zero the rest. */
struct wait_chain {
	struct wait_index *index; /* which must be built */
	bool has_one_top; /* the call's own waits are one link, wherever they were */

	ARRAY(struct chain_link) links; /* by id, from 1 */
	struct intern keys;
	turn_list pending;
	struct map running_links; /* by a thread's link and a path */
	path_chain callers;
};

void wait_chain_free(struct wait_chain *chain);

/* Adds the thread's waits between two times. The call ends at `limit`, and no retry after that is
 * its own. No two additions may overlap in time. */
int wait_chain_add_waits(struct error *err, struct wait_chain *chain, uint32_t track, uint64_t from,
			 uint64_t to, uint64_t limit);

/* A time for which the call was parked. */
struct chain_park {
	uint64_t from, to, limit;
	uint64_t goroutine; /* or 0 for another kind of fiber, or in a trace */
	uint32_t track; /* on which it parked */
	struct waiting_path path;
};

int wait_chain_add_park(struct error *err, struct wait_chain *chain, const struct chain_park *park);
/* Follows all that was added. Running time that scatters over many paths then rises to their
 * callers, until the smallest share of its wait has gathered. */
int wait_chain_follow(struct error *err, struct wait_chain *chain);
