/* Joins the slices of a traced call that parked, so that it runs from its entry to its return.
 *
 * A thread's timeline is cut into RUNS by its stack switches. A run ends with slices that
 * are `parked`, and another, perhaps on another thread, begins with the same ones `resumed`.
 * Joining follows each fiber from run to run, and writes it on the track where it began:
 *
 *     thread 1   |handle > query|  other work
 *     thread 2                              |handle > query|
 *     joined     |handle > query > [parked]               ..|
 *
 * The fibers of a track follow one another there, so time can fall between two outermost calls.
 * replay.running_on tells the thread that a step ran on. */
#pragma once

#include "pt-export/timeline/replay.h"

/* A call with its time parked, and the number of its first slice in the unjoined timeline. */
struct whole_call {
	uint64_t duration, number;
};

struct call_slice {
	uint64_t number;
	size_t whole; /* an index */
};

/* Which slices of a timeline are parts of a longer call. Zero it to start. */
struct whole_calls {
	ARRAY(struct whole_call) calls;
	ARRAY(struct call_slice) slices; /* sorted by number */
};

/* Sets `ret` to the joined copy, or to NULL if no stack was switched and so it would be the same.
 * With `on_cpu`, the time parked is left out of the calls' durations. */
int whole_calls_join(struct error *err, struct timeline *timeline, bool on_cpu,
		     struct timeline **ret);

int whole_calls_find(struct error *err, struct timeline *timeline, bool on_cpu,
		     struct whole_calls *found);
void whole_calls_free(struct whole_calls *found);
/* The call that a slice is a part of, or NULL if the slice is all that is known of its call. */
const struct whole_call *whole_call_of(const struct whole_calls *found, uint64_t slice_number);
