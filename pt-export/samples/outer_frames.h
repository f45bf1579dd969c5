/* The callers of each outermost call in a thread's trace. They never ran inside the trace, so only
 * a stack that was sampled during that call shows them. */
#pragma once

#include "pt-export/samples/estimate.h"
#include "pt-export/timeline/replay.h"

/* The first `count` frames of the interval's stack. */
struct outer_frames {
	const struct interval *interval; /* NULL if no sample fits the trace */
	size_t count;
	uint64_t fit; /* of the sample; more is better */
	uint64_t end; /* of the outermost call */
};

typedef ARRAY(struct outer_frames) outer_frames_list;

/* Replays one track, and gives an entry for each of its outermost slices. With `nests_tail_calls`,
 * the trace has frames that have left by a tail call, which no sample has. */
int outer_frames_find(struct error *err, struct replay *replay, const struct label_stacks *stacks,
		      const interval_list *intervals, bool nests_tail_calls,
		      outer_frames_list *ret);
