/* Sums a chain of waits up in one answer: who stood at its far end, and what that one did. */
#pragma once

#include "pt-export/waits/wait_chain.h"

/* On a busy machine, long work gets preempted because it is long. So a thread's own time is the
 * answer if it is at least 1/N of the whole. */
#define OWN_TIME_DIVISOR 5

struct culprit {
	struct waker waker; /* what ended most of the call's own waits, or ran in its place */
	/* The far end of the chain. Its cause may be a timer or the like, and is 0 if it is not
	 * known. */
	struct waker holder;
	bool is_one_of_several; /* no single holder had two thirds of the time */
	bool is_indirect; /* other threads waited between it and the call */
	bool is_at_release; /* `path` is only where it ended the wait */
	enum time_kind kind;
	uint32_t path; /* a path of the wait index, or 0 */
};

/* The chain must have `has_one_top` set, and have been through wait_chain_follow. */
int culprit_find_holder(struct error *err, const struct wait_chain *chain, struct culprit *ret);
/* Finds the thread that had the CPU while the call was runnable, if one had over a third of
 * `runnable`. */
void culprit_find_preempter(const struct wait_chain *chain, uint64_t runnable, struct culprit *ret);
