/* Finds the runs of each span (timeline/spans.h), and the samples that belong to it.
 *
 * A span is seen at its start, at its end, and in each sample of its own stack. It keeps its thread
 * from one such sighting to the next, unless the thread or the span is seen elsewhere in between.
 * Then its run ends as far after the last sighting as that sample reaches.
 *
 *     thread 1    (a   a   a    b    b)         ( is a start, ) an end,
 *     thread 2     c   c   c    c    a   a)     and a letter a sample
 *     runs of a   |----------|     |------|
 *
 * A sample that does not identify its stack ends no run. */
#pragma once

#include "pt-export/samples/observations.h"

/* It begins with the span's index, to be sorted by it. */
struct span_sample {
	uint64_t span;
	struct observation sample;
};

/* Zero it to start. */
struct span_samples {
	ARRAY(struct span_sample) owned; /* by span, and then by time */
	ARRAY(uint64_t) doubtful; /* in order, the times of timer samples that may be any span's */
};

/* Fills in the runs of the stream's spans. */
int runs_find(struct error *err, const struct observations *observations, struct span_samples *ret);
void span_samples_free(struct span_samples *samples);
