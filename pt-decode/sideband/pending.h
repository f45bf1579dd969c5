/* Sideband that has been read, but may not affect the output yet.
 *
 * Reading runs ahead of writing, by an amount that depends on -j. If a thread's new name or a
 * context switch took effect when it was read, the output would depend on -j too. So each is queued
 * here, and the event writer takes the queue at a fixed point: just before the next piece of
 * decoded trace, or the end of the round. */
#pragma once

#include "pt-decode/code/edge_key.h"

struct traced_thread;

enum {
	SIDE_VALUES_MOST = 5
};

/* The data of a trigger, a sample or a similar event, besides its time. It is a single
 * allocation. */
struct side_payload {
	struct edge_key edge;
	uint64_t values[SIDE_VALUES_MOST]; /* `edge.value_count` of them */
	uint32_t snapshot; /* the snapshot that was being read */
	const char *text; /* for the edge, or NULL; it lives as long as the decoder */
};

/* An event that does not come from the trace. */
struct side_event {
	uint64_t time;
	uint32_t cpu; /* or UNKNOWN_ID */
	uint8_t kind; /* enum event_kind */
	bool is_preempted;
	uint64_t sequence; /* set by the event writer, to keep events with equal times in order */
	struct side_payload *payload; /* owned; NULL for a context switch, an exec or an exit */
};

struct thread_update {
	const struct traced_thread *thread;
	/* The thread's name from `event.time` on; if NULL, the update is `event` itself. */
	const char *name;
	struct side_event event;
};

/* A time for which a CPU's trace is missing. */
struct hole {
	uint32_t cpu;
	enum gap_cause cause;
	uint64_t from, to;
};

/* Zeroed, it is empty. */
struct pending_sideband {
	ARRAY(struct thread_update) updates;
	ARRAY(struct hole) holes;
	ARRAY(struct capture_pause) pauses;
};

/* Leaves it empty and usable. */
void pending_sideband_clear(struct pending_sideband *pending);

/* Every event that is not decoded from trace reaches the output through this function. Events may
 * be added in any order until their round ends, and the thread need not have any trace. Takes
 * ownership of the payload, even on failure. */
int pending_sideband_add_event(struct error *err, struct pending_sideband *pending,
			       const struct traced_thread *thread, struct side_event event);
