/* The links of a chain of waits, and how time is credited to them. wait_chain.h has the model. */
#pragma once

#include "pt-export/timeline/weights.h"
#include "pt-export/waits/wait_index.h"

/* Time under a twentieth of a call, or of a wait, is too small to report. */
#define SMALLEST_SHARE 20

enum link_kind {
	LINK_WAIT, /* of `time_kind`, at `path` */
	LINK_WAKER, /* the blocked part of the parent wait, and what ended it */
	LINK_RUNNABLE, /* the rest of the parent wait */
	LINK_PREEMPTER, /* a thread that had the CPU instead */
	LINK_HOST, /* the thread on which a fiber had parked */
	LINK_RUNNING, /* time that the parent link's thread spent at `path` */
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
	/* A LINK_RUNNING has the samples at its path. Its thread's link has all the samples, and
	 * the running time. */
	struct weight weight;
	enum time_kind running_kind; /* of LINK_RUNNING */
	uint32_t release_path; /* where a goroutine ended the wait, or 0 */
	/* For LINK_WAIT: a majority vote, by time, on the file or peer waited for; and the winner's
	 * lead. */
	uint32_t object;
	uint64_t object_lead;
	bool is_sampled; /* then `count` is not known */
	bool has_ended; /* at least one of its waits ended within the trace */
	bool is_retried; /* its waits timed out, and were begun again */
};

/* Whether the kind is one that chain_link.running_kind reports. */
static inline bool is_running_kind(enum time_kind kind)
{
	return kind == TIME_GC || kind == TIME_SPIN;
}

/* The text id of the file or peer that had most of the link's time, or 0 if none did. */
static inline uint32_t link_object(const struct chain_link *link)
{
	return 3 * link->object_lead > link->time ? link->object : 0;
}

/* A process has one GIL, wherever its threads wait for it. */
#define GIL_QUEUE UINT32_MAX

/* A TURN is an interval of a waker's or a preempter's that is yet to be credited to what it did
 * then. */
struct chain_turn {
	uint64_t from, to;
	uint64_t limit; /* the end of the whole wait, of which this may be one try */
	uint32_t track, link;
	uint32_t queue; /* the path of the wait that the waker ended, or GIL_QUEUE */
};

typedef ARRAY(struct chain_turn) turn_list;

struct wait_chain {
	struct wait_index *index; /* which must be built */
	bool has_one_top; /* the call's own waits are one link, wherever they were */

	ARRAY(struct chain_link) links; /* by id, from 1 */
	struct intern keys;
	turn_list pending;
	struct map running_links; /* by a thread's link and a path */
	path_chain callers;
};

static inline struct wait_chain wait_chain_init(struct wait_index *index, bool has_one_top)
{
	return (struct wait_chain){ .index = index, .has_one_top = has_one_top };
}

void wait_chain_free(struct wait_chain *chain);

int chain_find_link(struct error *err, struct wait_chain *chain, struct link_key key,
		    uint32_t *ret);
/* Gives the link the turn's time. If the link is a thread or a goroutine of the recording, the turn
 * is kept to be followed. `*ret` is 0 if the turn is empty. */
int chain_credit(struct error *err, struct wait_chain *chain, struct link_key key,
		 struct chain_turn turn, uint32_t *ret);
/* Credits the blocked part of a wait to its waker, and sets `*link` to the wait's link. If the wait
 * is at the same place as the wait that the turn is for, the thread only stood ahead in the same
 * queue, and the time goes to that outer wait. */
int chain_credit_blocked(struct error *err, struct wait_chain *chain, struct chain_turn turn,
			 struct link_key wait, struct waker waker, uint32_t *link);
int chain_credit_running(struct error *err, struct wait_chain *chain, uint32_t thread_link,
			 struct waiting_path path, struct weight weight);
/* Call this after all time is credited. It shares running time out among the samples. Time that
 * scatters over many paths rises to their callers until it reaches 1/SMALLEST_SHARE of its wait. */
int chain_settle(struct error *err, struct wait_chain *chain);

/* If the waker's thread made the wake-up at `time` on behalf of a known goroutine, makes that
 * goroutine the waker, and sets `*track` to a track of its process. */
void waker_find_goroutine(const struct wait_index *index, uint64_t time, struct waker *waker,
			  uint32_t *track);
