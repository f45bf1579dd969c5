/* A job is a stretch of one ring's trace, from a PSB on, that any thread can decode alone. */
#pragma once

#include "pt-decode/pt/flow/flow.h"
#include "pt-decode/sideband/threads.h"

/* Set by the main thread, and read by the worker. */
struct job_input {
	struct buffer trace; /* `size` bytes to decode, then the next PSB+ if it is known */
	size_t size;
	uint64_t offset, reference_tsc, first_tsc, last_tsc;
	bool is_fresh; /* the job does not continue any earlier trace */
	bool is_last; /* no more trace follows in this snapshot, or at all */
	/* How many of the bytes an earlier job has decoded already, and that job's `is_last`. */
	size_t repeated_size;
	bool repeated_was_last;
	uint32_t cpu, snapshot;
	ARRAY(struct context) contexts;
};

/* Events of one thread that make one batch. */
struct event_run {
	struct traced_thread *thread;
	uint64_t start_time;
	uint32_t first_event, event_count;
	uint32_t first_value, value_count;
	bool has_provisional_ids; /* which the main thread must replace */
	bool has_syscalls; /* the main thread must add their numbers */
	uint32_t checksum; /* of the events, if they are final */
};

static inline bool event_run_is_final(const struct event_run *run)
{
	return !run->has_provisional_ids && !run->has_syscalls;
}

/* Set by the worker. */
struct job_result {
	bool failed;
	struct error error;
	ARRAY(struct event_run) runs;
	ARRAY(struct event) events;
	ARRAY(uint64_t) values;
	ARRAY(struct event_counts) counts;
	struct event_counts uncounted; /* what ran after the last event */
	struct buffer text; /* with --packets */
};

/* Where the result belongs in the output. Only the main thread uses it. */
struct job_order {
	size_t sequence;
	uint32_t epoch;
	struct traced_thread *thread; /* NULL for a CPU's ring */
	enum gap_cause gap_before; /* in a thread's ring */
	uint64_t release_time; /* with CPUs' rings: no later job has a run that starts before it */
};

struct job {
	struct job_input input;
	struct job_result result;
	struct job_order order;
	size_t references; /* counted by the main thread */
};

int job_create(struct error *err, struct job **ret);
void job_release(struct job *job);
DEFINE_CLEANUP(struct job *, job_release)
