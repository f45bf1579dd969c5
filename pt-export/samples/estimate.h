/* Estimates a thread's stack at every moment, from its observations.
 *
 * Context switches and timed calls cut the time exactly. A wait has the stack that was sampled for
 * it. Running time goes to the nearest timer sample, counting only time on the CPU, but never
 * across the edge of a timed call, and never much further than a period: the rest is [unsampled].
 *
 *     time     |--------- timed call ----------|
 *     CPU      ##########          ######################
 *     samples     a     b w              c          d
 *     estimate  aaaaabbbb w>off-cpu bbcccccccccc dddddddd */
#pragma once

#include "pt-export/samples/observations.h"

/* The stack from `time` until the next interval begins. */
struct interval {
	uint64_t time;
	uint32_t stack; /* 0 where nothing is known */
	uint32_t snapshot;
	const struct observation *call; /* the timed call that it is in, or NULL */
	const struct observation *sample; /* the one that was taken at `time`, or NULL */
	uint32_t call_depth; /* the index of the call's function in the stack */
	bool is_observed; /* it begins with a sample or a context switch */
	bool is_first; /* nothing is known of the time before it */
	bool is_last; /* or of the time from here on */
};

typedef ARRAY(struct interval) interval_list;

/* The intervals point into `all`, which is in order of time. */
int estimate_stacks(struct error *err, struct observations *observations,
		    const observation_list *all, interval_list *ret);
