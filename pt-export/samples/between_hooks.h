/* Draws what a traced call did between two hooks: its waits, and its callees that have no hooks.
 *
 *     hooks      |                       |  |      ^ is a sample
 *     slices     |------- handle -------------|
 *                   |- copy -| |- read -|   ^
 *                     ^    ^   |off-cpu-|
 *
 * Time is either the traced function's own and exact, or running time that belongs to samples
 * (timeline/weights.h). A sample is drawn only in the second kind, so that no time counts twice. */
#pragma once

#include "pt-export/samples/canvas.h"
#include "pt-export/timeline/replay.h"

/* The state for one thread. */
struct hook_filler {
	struct canvas *canvas;
	const struct labels *labels;
	const struct replay *replay;
	const interval_list *intervals;
	size_t *next_interval;

	struct map hooked_names; /* of the functions that are known to have their hooks on */
	uint64_t last_hook_time, run_since_hook;
	struct {
		uint64_t running, end;
		uint32_t name;
	} series; /* of long stretches in one function */
	/* The timed call that the first loose slice stands for, or NULL. */
	const struct observation *edge;
	/* That slice may be the very call that this step enters, or the call that this step leaves
	 * may stay open as that slice. */
	bool shares_slice;
};

struct hook_filler hook_filler_init(struct canvas *canvas, const struct replay *replay,
				    const interval_list *intervals, size_t *next_interval);
void hook_filler_free(struct hook_filler *filler);
/* Takes each step of the thread's trace, before that step is drawn. */
int hook_filler_follow(struct error *err, struct hook_filler *filler, int step);
