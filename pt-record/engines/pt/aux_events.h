/* The PT events and their rings: one for each CPU, or one for each thread. */
#pragma once

#include "pt-record/perf/merger.h"
#include "pt-record/perf/scope.h"
#include "pt-record/recording/engine.h"

struct aux_ring {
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
struct aux_events {
	const struct engine_context *context;
	const struct event_scope *scope;
	uint32_t type;
	const char *filter; /* or NULL */
	size_t ring_size;
	struct ring_merger *sideband; /* takes in the rings' records */

	ARRAY(struct aux_ring *) rings;
	struct map ring_by_key; /* by CPU, or by thread */
	bool rings_too_large;
	uint64_t losses;
	uint64_t round_time; /* no trace that is yet to be written is older */
};

/* ---- aux_events.c */

/* Returns 1, 0 if the kernel refused (with errno set), or -1. `leader` may be -1. */
int aux_events_add_thread(struct error *err, struct aux_events *aux, struct thread_id thread,
			  bool late, int leader);
struct perf_event_attr aux_events_attributes(const struct aux_events *aux);
void aux_events_control(const struct aux_events *aux, unsigned long request);
struct capture_trace aux_events_describe(const struct aux_events *aux, size_t index);
/* The events must be disabled, or the heads are stale. */
int aux_events_copy_rings(struct error *err, const struct aux_events *aux,
			  struct snapshot *snapshot);
void aux_events_free(struct aux_events *aux);

/* ---- full_trace.c */

/* Follows what the kernel has published, and where it lost trace. */
int aux_events_note_record(struct error *err, struct aux_events *aux,
			   const struct sideband_record *record);
/* Fixes how far aux_events_write will go. The sideband for that much can be read after this call.
 * Returns the time before which no trace is missing, given the records up to `noted_until`. */
uint64_t aux_events_mark_heads(struct aux_events *aux, uint64_t noted_until);
int aux_events_write(struct error *err, struct aux_events *aux, bool is_last);
