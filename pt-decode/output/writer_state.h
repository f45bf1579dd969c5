/* What event_writer.h and the two modules below it, side_events.h and thread_events.h, work on. */
#pragma once

#include "pt-decode/output/definitions.h"
#include "pt-decode/output/pauses.h"
#include "pt-decode/output/thread_output.h"

/* Set `definitions` and `threads`, and zero the rest. */
struct event_writer {
	struct definitions *definitions;
	const struct threads *threads;

	ARRAY(struct thread_output *) outputs; /* by the thread's number; NULL until it is needed */
	ARRAY(struct thread_output *) with_side_events;
	ARRAY(struct hole) holes;
	struct pauses pauses;
	struct syscall_numbers syscall_numbers;
	uint32_t snapshot;
	uint64_t gap_counts[GAP_CAUSE_COUNT];
	uint64_t event_count;
};

struct trace_run {
	const struct traced_thread *thread;
	struct batch
		batch; /* its edges have final ids; the writer may change its times and counts */
	const uint32_t *checksum; /* of the events, or NULL */
	uint32_t snapshot, epoch;
	uint32_t cpu; /* if UNKNOWN_ID, the context switches give the CPU */
	bool has_syscalls; /* if so, the writer gives each an edge that has its number */
};

/* Says that the writer has been given all trace and sideband from before `time`. */
struct round_end {
	uint64_t time;
	uint32_t snapshot;
	/* The epoch that all CPUs' rings are in; 0 if each thread has its own ring. */
	uint32_t epoch;
	bool closes_snapshot;
};
