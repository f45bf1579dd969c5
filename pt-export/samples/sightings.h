/* Finds when, and on which thread, each timed call ran, where fibers or goroutines share threads.
 *
 * A call is sighted at its entry, at its return, and in each sample of its own stack. It keeps its
 * thread from one sighting to the next, unless the thread or the call is seen elsewhere between.
 * Then its RUN ends as far after the last sighting as that sample reaches.
 *
 *     thread 1    (a   a   a    b    b)         ( is an entry, ) a return,
 *     thread 2     c   c   c    c    a   a)     and a letter a sample
 *     runs of a   |----------|     |------|
 *
 * A sample that was cut short, and so tells of no stack, counts for nothing. */
#pragma once

#include "pt-export/samples/observations.h"
#include "pt-export/timeline/timeline.h"

struct call_run {
	uint64_t call;
	uint64_t start, end;
	uint32_t thread, snapshot;
	bool is_last; /* it lasts until the call returned, or was found stuck */
};

/* It begins with the call's number, to be sorted by it. */
struct call_sample {
	uint64_t call;
	struct observation sample;
};

struct sightings {
	observation_list calls; /* without those that lie inside another, on the same stack */
	ARRAY(struct call_run) runs; /* in the order in which they began */
	ARRAY(struct call_sample) samples; /* in order of time */
	bool has_fibers; /* else nothing shows that a thread has more than one stack */
};

int sightings_find(struct error *err, const struct observations *observations,
		   const struct timeline *timeline, struct sightings *ret);
void sightings_free(struct sightings *sightings);
