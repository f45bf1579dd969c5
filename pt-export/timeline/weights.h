/* What each slice's path weighs. Every sum of time reads this, and not the slices' edges.
 *
 * Trace, context switches and timed calls measure time exactly. Where samples alone show a running
 * thread, the length of that RUNNING TIME is measured too, but the edges of the slices in it are
 * guesses. So a path has its exact time and its samples, and running time belongs to no path:
 *
 *     slices    |aaaaa...|-- a > [off-cpu] --|bbbbbbbb|      ^ is a sample
 *                  ^                            ^    ^
 *     weights   a: 1 sample    a > [off-cpu]: 19, exact    b: 2 samples    running: 16
 *
 * A profile gives each sample its period. The explanation of one call must add up to that call's
 * duration, so it shares the running time out among the samples. */
#pragma once

#include "pt-export/timeline/replay.h"

struct weight {
	uint64_t exact, running; /* together, the slice's self time */
	uint64_t samples, periods; /* its timer samples, and the time for which they stand */
};

/* Zero it to start. */
struct weigher {
	ARRAY(struct weight) open; /* by depth */
	uint64_t time; /* of the step before */
	uint32_t running_on;
};

void weigher_free(struct weigher *weigher);
int weigher_follow_samples(struct error *err, struct weigher *weigher, const struct replay *replay,
			   int step);

/* Takes every step of a replay. */
static inline int weigher_follow(struct error *err, struct weigher *weigher,
				 const struct replay *replay, int step)
{
	return unlikely(replay->timeline->has_samples)
		       ? weigher_follow_samples(err, weigher, replay, step)
		       : 0;
}

/* Of the slice that the replay has just left, without its callees. */
static inline struct weight weigher_weight(const struct weigher *weigher,
					   const struct replay *replay)
{
	uint64_t self_time = call_self_time(replay->call);

	if (likely(!replay->timeline->has_samples))
		return (struct weight){ .exact = self_time };

	struct weight weight = weigher->open.items[replay_depth(replay)];

	weight.running = min_u64(weight.running, self_time);
	weight.exact = self_time - weight.running;
	return weight;
}

/* 0 if `whole` is. */
static inline uint64_t share_of(uint64_t amount, uint64_t part, uint64_t whole)
{
	return whole ? (uint64_t)((unsigned __int128)amount * part / whole) : 0;
}

/* The time that a profile gives it. */
static inline uint64_t weight_time(struct weight weight)
{
	return weight.exact + weight.periods;
}

/* The part of the running time that its samples account for. The rest went where no timer looks. */
uint64_t weight_sampled_time(struct weight weight);

/* Says that the track ran between two times. A track's are added together, and in order. */
int running_time_add(struct error *err, struct timeline *timeline, uint32_t track, uint64_t from,
		     uint64_t to);
/* How much of the time between the two is running time. */
uint64_t running_time_between(const struct timeline *timeline, uint32_t track, uint64_t from,
			      uint64_t to);
