/* The PT events and their rings: one for each CPU, or one for each thread. */
#pragma once

#include "pt-record/capture/recorder.h"
#include "pt-record/hardware/merger.h"
#include "pt-record/hardware/scope.h"

struct trace_ring {
	struct ring ring;
	uint32_t cpu; /* or UNKNOWN_ID for a thread's ring */
	struct thread_id thread;
	/* The rest is for a full trace. */
	ARRAY(uint64_t) holes; /* positions at which the ring ran full, in order */
	bool after_loss, needs_restart, is_stopped;
	bool is_running;
	uint64_t unpublished_since; /* the kernel may hold back trace from this time on; or 0 */
	uint64_t marked_head;
};

/* Set the first group of fields, and zero the rest. */
struct tracer {
	struct recorder *recorder;
	const struct scope *scope;
	uint32_t type;
	const char *filter; /* or NULL */
	size_t ring_size;
	struct ring_merger *sideband; /* takes in the rings' records */

	ARRAY(struct trace_ring *) rings;
	struct map ring_by_key; /* by CPU, or by thread */
	bool rings_too_large;
	uint64_t losses;
	uint64_t round_time; /* no trace that is yet to be written is older */
};

/* ---- tracer.c */

/* Returns 1, 0 if the kernel refused (with errno set), or -1. `leader` may be -1. */
int tracer_add_thread(struct error *err, struct tracer *tracer, struct thread_id thread, bool late,
		      int leader);
struct perf_event_attr tracer_attributes(const struct tracer *tracer);
void tracer_control(const struct tracer *tracer, unsigned long request);
struct capture_trace tracer_describe(const struct tracer *tracer, size_t index);
/* The events must be disabled, or the heads are stale. */
int tracer_copy_rings(struct error *err, const struct tracer *tracer, struct snapshot *snapshot);
void tracer_free(struct tracer *tracer);

/* ---- full_trace.c */

/* Follows what the kernel has published, and where it lost trace. */
int tracer_note_record(struct error *err, struct tracer *tracer,
		       const struct sideband_record *record);
/* Fixes how far tracer_write will go. The sideband for that much can be read after this call.
 * Returns the time before which no trace is missing, given the records up to `noted_until`. */
uint64_t tracer_mark_heads(struct tracer *tracer, uint64_t noted_until);
int tracer_write(struct error *err, struct tracer *tracer, bool is_last);
