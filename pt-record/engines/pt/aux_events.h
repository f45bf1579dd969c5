/* The PT events and their rings: one for each CPU, or one for each thread. */
#pragma once

#include "pt-record/perf/event.h"
#include "pt-record/perf/merger.h"
#include "pt-record/perf/scope.h"
#include "pt-record/recording/engine.h"

struct aux_ring {
	struct ring ring;
	id_list tids; /* the thread of each of the ring's events */
	uint32_t number;
	uint32_t cpu; /* or UNKNOWN_ID for a thread's ring */
	struct thread_id thread;
	bool is_stopped; /* the recorder has stopped it */

	/* The rest is for a full trace. */
	ARRAY(uint64_t) holes; /* positions at which trace is missing, in order */
	bool is_in_hole; /* a hole is recorded, and no trace has been written since */
	bool needs_restart, has_overflowed;
	bool is_running;
	uint64_t unpublished_since; /* the kernel may hold back trace from this time on; or 0 */
	uint64_t awaited_since; /* the first switch-in since the last AUX record; or 0 */
	uint64_t published_time, published_head; /* from the latest AUX record */
	uint64_t marked_head;
};

/* Set the fields from `context` to `sideband`, and zero the rest. */
struct aux_events {
	const struct engine_context *context;
	const struct event_scope *scope;
	uint32_t type;
	const char *filter; /* or NULL */
	size_t ring_size;
	struct ring_merger *sideband; /* takes in the rings' records */

	ARRAY(struct aux_ring *) rings;
	struct map ring_by_key; /* by CPU, or by thread */
	bool has_branches, was_in_vmx;
	uint64_t losses;
	uint64_t end_time; /* when the rings were finally stopped; or 0 */
	uint64_t round_time; /* no trace that is yet to be written is older */
};

/* ---- aux_events.c */

/* Returns 1, 0 if the kernel refused (with errno set), or -1. `leader` may be -1. */
int aux_events_add_thread(struct error *err, struct aux_events *aux, struct thread_id thread,
			  bool late, int leader);
struct perf_event_attr aux_events_attributes(const struct aux_events *aux);
int aux_events_control(struct error *err, const struct aux_events *aux, unsigned long request);
/* The ring that the thread writes to while it runs on that CPU, or NULL. */
struct aux_ring *aux_events_ring(const struct aux_events *aux, uint32_t cpu, uint32_t tid);
/* The event that was opened for the thread; -1 if it has none, or only an inherited one. */
int aux_ring_event_of(const struct aux_ring *ring, uint32_t tid);
struct capture_trace aux_events_describe(const struct aux_events *aux, const struct aux_ring *ring);
void aux_events_free(struct aux_events *aux);

/* ---- snapshots.c */

/* Raises the snapshot's time to when the rings were stopped. */
int aux_events_copy_rings(struct error *err, struct aux_events *aux, struct snapshot *snapshot);

/* ---- full_trace.c */

/* Follows what the kernel has published, and where it lost trace. */
int aux_events_note_record(struct error *err, struct aux_events *aux,
			   const struct sideband_record *record);
/* Fixes how far aux_events_write will go. The sideband for that much can be read after this call.
 * `complete_until` is the time up to which records were noted, and is lowered to where no trace is
 * missing. */
int aux_events_mark_heads(struct error *err, struct aux_events *aux, uint64_t *complete_until);
int aux_events_write(struct error *err, struct aux_events *aux, bool is_last);
