/* Writes each thread's events in order of time, from two sources.
 *
 * Trace comes as runs: events of one thread, already decoded and in order. Side events (context
 * switches, triggers, samples) wait in a queue for each thread. Those that are older than a run's
 * next event are written before it, and the rest when their round ends, so a thread needs no trace
 * to be written. The writer also adds two kinds of event itself: a start, where trace does not
 * continue the thread's earlier trace, and a gap, where the thread ran while nothing was recorded.
 *
 * An EPOCH is a numbered stretch of unbroken recording. Two runs are LINKED if they have the same
 * epoch. */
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
};

/* Says that the writer has been given all trace and sideband from before `time`. */
struct round_end {
	uint64_t time;
	uint32_t snapshot;
	/* The epoch that all CPUs' rings are in; 0 if each thread has its own ring. */
	uint32_t epoch;
	bool closes_snapshot;
};

void event_writer_deinit(struct event_writer *writer);

/* Gives the writer's state for a thread. The caller that supplies trace may set its `gap` and
 * `uncounted`. */
int event_writer_thread(struct error *err, struct event_writer *writer,
			const struct traced_thread *thread, struct thread_output **ret);

/* Leaves `pending` empty. */
int event_writer_take_sideband(struct error *err, struct event_writer *writer,
			       struct pending_sideband *pending);
int event_writer_write_run(struct error *err, struct event_writer *writer, struct trace_run run);
/* Call this for a thread whose trace is known to be still lost at `time`. */
int event_writer_extend_gap(struct error *err, struct event_writer *writer,
			    struct thread_output *output, uint64_t time, uint32_t snapshot);
int event_writer_end_round(struct error *err, struct event_writer *writer,
			   const struct round_end *end);
/* Writes the names that changed after their thread's last event. */
int event_writer_finish(struct error *err, struct event_writer *writer);
