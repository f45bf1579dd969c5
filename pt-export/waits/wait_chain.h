/* Follows the waits of one call to the threads that caused them.
 *
 * Each blocked stretch is handed to the thread that ended it. Where that thread was running, its
 * call path is credited; where it was itself blocked, that part is handed on to its own waker. So
 * every nanosecond of a wait is credited once at each level, and a lock that passed through several
 * hands credits each holder with its turn:
 *
 *     handler  |-------------- blocked --------------|      WAIT 40 ms
 *     second   |------ blocked -----|-- second_work -|        WAKER second 40 ms
 *     first    |---- first_work ----|                           RUNNING second_work 18 ms
 *                                                               WAIT 22 ms
 *                                                                 WAKER first 22 ms
 *                                                                   RUNNING first_work 22 ms
 *
 * Waits at the same path, and those with the same waker, are summed in one link. */
#pragma once

#include "pt-export/timeline/replay_window.h"
#include "pt-export/waits/wait_index.h"

/* What is under a twentieth of a call, or of a wait, is too small to tell of. */
#define SMALLEST_SHARE 20

enum link_kind {
	LINK_WAIT, /* of `wait_kind`, at `path` */
	LINK_WAKER, /* the blocked part of the wait above, and what ended it */
	LINK_RUNNABLE, /* the rest of it */
	LINK_PREEMPTER, /* a thread that had the CPU instead */
	LINK_HOST, /* the thread on which a goroutine or fiber had parked */
	LINK_RUNNING, /* time that the thread above spent at `path` */
};

/* A hash key, so it has no padding. */
struct link_key {
	uint32_t parent; /* a lower id, or 0 for one of the call's own waits */
	uint32_t kind, wait_kind, path;
	struct waker waker;
};

struct chain_link {
	struct link_key key;
	uint32_t top; /* the call's own wait that this link is part of */
	uint64_t time, count;
	uint64_t samples; /* LINK_RUNNING: the timer samples behind `time` */
	bool is_sampled; /* then `count` is not known */
	bool has_ended; /* one of its waits did, before the trace ended */
};

/* A stretch of one thread's time that is yet to be credited to what the thread did then. */
struct chain_stretch {
	uint64_t from, to;
	uint32_t track, link;
};

typedef ARRAY(struct chain_stretch) stretch_list;

/* Set `index`, which must be built, and zero the rest. */
struct wait_chain {
	struct wait_index *index;
	ARRAY(struct chain_link) links; /* by id, from 1 */
	struct intern keys;
	stretch_list pending;
};

void wait_chain_free(struct wait_chain *chain);

/* Adds the thread's waits between two times. No two additions may overlap in time. */
int wait_chain_add_waits(struct error *err, struct wait_chain *chain, uint32_t track, uint64_t from,
			 uint64_t to);
/* Adds a time for which the call was parked at `path`, one of the index's, on that thread. */
int wait_chain_add_park(struct error *err, struct wait_chain *chain, uint32_t path, uint32_t track,
			uint64_t from, uint64_t to, bool is_sampled);
/* Follows all that was added. Running time that scatters over many paths then rises to their
 * callers, until the smallest share of its wait has gathered. */
int wait_chain_follow(struct error *err, struct wait_chain *chain);
