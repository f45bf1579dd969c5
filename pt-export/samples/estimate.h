/* Estimates a thread's stack at every moment, from its observations.
 *
 * Context switches and timed calls cut the time exactly. A wait has the stack that was sampled for
 * it. Running time goes to the nearest timer sample, counting only time on the CPU. But a sample
 * says nothing of the far side of a blocking wait or of a timed call's edge, and does not reach
 * much further than a period. What no sample reaches is [unsampled], shown here as dots.
 *
 *     time            |------- timed call --------|
 *     CPU        #######        ############################
 *     samples     a    w            b        c
 *     estimate   aaaaa..wwwwwwwwbbbbbbbbbccccccccc.......... */
#pragma once

#include "pt-export/samples/observations.h"

/* The stack from `time` until the next interval begins. */
struct interval {
	uint64_t time;
	uint32_t stack; /* 0 where nothing is known */
	uint32_t snapshot;
	const struct observation *call; /* the timed call that the interval is in, or NULL */
	const struct observation *sample; /* the sample that was taken at `time`, or NULL */
	uint32_t call_depth; /* the index of the call's function in the stack */
	bool is_observed; /* it begins with a sample or a context switch */
	bool is_first; /* nothing is known of the time before it */
	bool is_last; /* nothing is known of the time from here on */
};

typedef ARRAY(struct interval) interval_list;

/* If the interval at `*next` begins before `time`, returns it and advances `*next`. Otherwise
 * returns NULL. */
static inline const struct interval *intervals_take(const interval_list *intervals, size_t *next,
						    uint64_t time)
{
	if (*next == intervals->count || intervals->items[*next].time >= time)
		return NULL;
	return &intervals->items[(*next)++];
}

/* The intervals point into `all`, which is in order of time. `timed` is the thread's `call_sums`.
 */
int estimate_stacks(struct error *err, struct observations *observations,
		    const observation_list *all, const wait_sum_list *timed, interval_list *ret);
/* The callers that every whole stack of the thread has. */
struct label_stack estimate_roots(const struct label_stacks *stacks, const observation_list *all);
