/* Gives decoded jobs to the event writer. With a ring for each CPU, a thread's trace is spread over
 * several rings, so its runs wait here until no earlier one can still come. */
#pragma once

#include "pt-decode/output/event_writer.h"
#include "pt-decode/pt/jobs/job.h"

struct waiting_run {
	struct job *job;
	struct event_run *run;
};

/* Set `writer`, and zero the rest. */
struct merge {
	struct event_writer *writer;
	ARRAY(struct waiting_run) waiting; /* a heap, by start time */
};

void merge_deinit(struct merge *merge);

/* Jobs must come in the order in which they were submitted. */
int merge_take_job(struct error *err, struct merge *merge, struct job *job);
/* Writes the waiting runs that start before `time`. */
int merge_release(struct error *err, struct merge *merge, uint64_t time);
