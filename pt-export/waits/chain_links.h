/* The links of a chain of waits, and how time is credited to them. wait_chain.h has the model. */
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
	/* Of LINK_WAIT: the file or peer that is ahead of all others together, and by how much. */
	uint32_t object;
	uint64_t object_lead;
	bool is_sampled; /* then `count` is not known */
	bool has_ended; /* one of its waits did, before the trace ended */
	bool is_retried; /* its waits timed out, and were begun again */
};

/* Whether `running_kind` tells of it. */
static inline bool is_running_kind(enum time_kind kind)
{
	return kind == TIME_GC || kind == TIME_SPIN;
}

/* A text, or 0 unless most of the link's time was spent on that one. */
static inline uint32_t link_object(const struct chain_link *link)
{
	return 3 * link->object_lead > link->time ? link->object : 0;
}

/* A waker's or a preempter's time that is yet to be credited to what it did then. */
struct chain_turn {
	uint64_t from, to;
	uint64_t limit; /* when the whole wait ended, of which this may be one try */
	uint32_t track, link;
	uint32_t queue; /* stands for the place of the wait that it ended */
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
/* Credits the blocked part of a wait to its waker, below `*link`, which is that wait's link. But if
 * the wait is in the queue that the turn's own wait is in, its time goes to that wait. */
int chain_credit_blocked(struct error *err, struct wait_chain *chain, struct chain_turn turn,
			 struct link_key wait, struct waker waker, uint32_t *link);
int chain_credit_running(struct error *err, struct wait_chain *chain, uint32_t thread_link,
			 struct waiting_path path, struct weight weight);
/* Once all is credited. Running time goes to its samples. Where it scatters over many paths, it
 * rises to their callers, until the smallest share of its wait has gathered. */
int chain_settle(struct error *err, struct wait_chain *chain);
