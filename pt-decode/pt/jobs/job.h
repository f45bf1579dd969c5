/* A stretch of one stream, from a PSB on, that any thread can decode alone; and its events. */
#pragma once

#include "pt-decode/pt/flow/flow.h"
#include "pt-decode/sideband/threads.h"

/* Events of one thread that make one batch. */
struct event_run {
	struct traced_thread *thread;
	uint64_t start_time;
	uint32_t first_event, event_count;
	uint32_t first_value, value_count;
	bool has_new_edges; /* with stand-ins for their ids */
	uint32_t checksum; /* of the events, unless it has new edges */
};

/* A time for which a CPU's trace is missing. */
struct hole {
	uint32_t cpu;
	enum gap_cause cause;
	uint64_t from, to;
};

/* These travel with the next job, as the news of threads does and for the same reason. */
struct outages {
	ARRAY(struct hole) holes;
	ARRAY(struct capture_pause) pauses;
};

void outages_free(struct outages *outages);

struct job {
	struct buffer trace; /* past `size`, the next PSB+ */
	size_t size;
	uint64_t offset, reference_tsc, first_tsc, last_tsc;
	bool is_fresh; /* nothing links it to earlier trace */
	bool is_last; /* of what its stream has, for good or for this snapshot */
	/* An earlier job has given the events of this many bytes, with that `is_last`. */
	size_t repeated_size;
	bool repeated_was_last;

	uint32_t cpu, snapshot, epoch;
	struct traced_thread *thread; /* unless the stream is a CPU's */
	enum gap_cause gap_before;
	ARRAY(struct context) contexts;
	news_list news;
	struct outages outages;
	size_t sequence;
	uint64_t release_time; /* no later job has a run that starts before it */
	/* A job with no trace marks the end of a round. */
	bool closes_snapshot;

	bool is_done, failed;
	struct error error;
	size_t references;
	ARRAY(struct event_run) runs;
	ARRAY(struct event) events;
	ARRAY(uint64_t) values;
	ARRAY(struct event_counts) counts;
	struct event_counts uncounted;
	struct buffer text; /* with --packets */
};

int job_create(struct error *err, struct job **ret);
void job_release(struct job *job);
DEFINE_CLEANUP(struct job *, job_release)
