/* Sums a chain of waits up in one answer: who stood at its far end, and what that one did. */
#pragma once

#include "pt-export/waits/wait_chain.h"

/* On a busy machine, what runs for long is preempted for that reason. So its own time is the answer
 * if it is this part of the whole. */
#define OWN_TIME_DIVISOR 5

struct culprit {
	struct waker waker; /* that ended most of the call's own waits, or that ran instead */
	/* At the far end. Its cause is 0 if that is not known, and may be a timer or the like. */
	struct waker holder;
	bool is_one_of_several; /* no single holder had two thirds of the time */
	bool is_indirect; /* other threads waited between it and the call */
	bool is_at_release; /* `path` is only where it ended the wait */
	enum time_kind kind;
	uint32_t path; /* one of the index's, or 0 */
};

/* The chain has one top, and has been followed. */
int culprit_find_holder(struct error *err, const struct wait_chain *chain, struct culprit *ret);
/* Likewise for the thread that had the CPU for the time that the call was runnable. */
void culprit_find_preempter(const struct wait_chain *chain, uint64_t runnable, struct culprit *ret);
