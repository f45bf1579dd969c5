/* Turns the raw events of a job's segments, in order, into its runs of events with times and ids.
 */
#pragma once

#include "pt-decode/pt/jobs/edge_ids.h"
#include "pt-decode/pt/jobs/job.h"
#include "pt-decode/pt/packets/token_clock.h"

/* Set `err`, `settings` and what `ids` needs, and zero the rest. It is reused from job to job. */
struct job_events {
	struct error *err;
	const struct settings *settings;
	struct edge_ids ids;
	struct token_clock token_clock;

	struct job *job;
	size_t events_to_skip, next_value;
	uint64_t interval;
	bool ends_run;
	uint64_t last_time;
	/* With --counts: the segment's totals at the last event, and what ran after that event in
	 * earlier segments. */
	uint64_t counted_instructions;
	uint32_t counted_cycles;
	struct event_counts uncounted;
};

void job_events_deinit(struct job_events *writer);

/* An earlier job has already written the first `events_to_skip` of the raw events. */
void job_events_begin(struct job_events *writer, struct job *job, size_t events_to_skip);
int job_events_add_segment(struct job_events *writer, const struct flow *flow);
void job_events_end(struct job_events *writer);
