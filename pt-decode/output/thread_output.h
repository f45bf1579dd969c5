/* What the event writer remembers of one thread. */
#pragma once

#include "pt-decode/output/syscall_numbers.h"
#include "pt-decode/sideband/threads.h"

/* A thread has the name from `time` until its next name. Its first name also holds before that. */
struct thread_name {
	uint64_t time;
	const char *text;
};

struct thread_output {
	const struct traced_thread *thread;
	ARRAY(struct thread_name) names; /* by time */
	uint32_t catalog_id; /* 0 until it is defined in the stream */

	ARRAY(struct side_event) side_events; /* by time; those before `next_side_event` are done */
	size_t next_side_event;
	uint64_t side_events_queued;
	bool needs_sorting;
	bool is_listed; /* in event_writer.with_side_events */
	bool is_sampled;

	uint32_t epoch; /* of its last trace, or 0 */
	bool is_cut_off; /* a start event has been written since that trace */
	uint64_t last_time;
	uint32_t snapshot; /* of its last event */
	uint64_t earlier_snapshots_end; /* the value of `last_time` when that snapshot began */
	uint64_t summed_until; /* the end of its last sum of short waits */
	uint32_t cpu;
	bool is_off_cpu;
	uint64_t switch_time; /* of its last context switch, or 0 */
	uint64_t on_cpu_time; /* `switch_time`, or the end of a later gap */
	enum gap_cause gap; /* an open gap: it began at `last_time`, and its end is not known yet */
	bool gap_is_counted; /* an earlier piece of it has been written */
	struct event_counts uncounted; /* what ran after its last event */
	struct recent_edges recent;
};

void thread_output_destroy(struct thread_output *output);

/* A name with a time of 0 replaces the latest name. */
int thread_add_name(struct error *err, struct thread_output *output, struct thread_name name);
/* "" if it has none. `output` may be NULL. */
const char *thread_name_at(const struct thread_output *output, uint64_t time);
/* The last instant at which the thread still has the name that it has at `time`. */
uint64_t thread_name_lasts_until(const struct thread_output *output, uint64_t time);

/* On success, the queue owns the payload. Call thread_sort_side_events before reading the queue
 * again. */
int thread_queue_side_event(struct error *err, struct thread_output *output,
			    struct side_event event);
void thread_sort_side_events(struct thread_output *output);
/* NULL if none is left. */
const struct side_event *thread_next_side_event(const struct thread_output *output);
void thread_drop_side_event(struct thread_output *output);
