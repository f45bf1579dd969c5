/* Puts each thread's runs in order of time, and works the sideband's events and the gaps between
 * pieces of trace in among them. */
#pragma once

#include "pt-decode/output/definitions.h"
#include "pt-decode/pt/jobs/job.h"

/* Set the first two, and zero the rest. */
struct merge {
	struct definitions *definitions;
	struct threads *threads;

	ARRAY(struct waiting_run {
		struct job *job;
		struct event_run *run;
	})
	waiting; /* a heap, by start */
	ARRAY(struct hole) holes;
	ARRAY(struct capture_pause) pauses;
	uint32_t snapshot;
	uint64_t gap_counts[GAP_CAUSE_COUNT];
	uint64_t event_count;
};

void merge_deinit(struct merge *merge);
int merge_take_job(struct error *err, struct merge *merge, struct job *job);
