/* One copy of the rings, with all that is needed to decode it. */
#pragma once

#include "pt-record/recording/sample_ring.h"
#include "pt-record/recording/timed_calls.h"
#include "pt-record/sideband/history.h"

/* A trigger's hit, or another reason for a snapshot. */
struct hit {
	struct capture_trigger trigger;
	uint32_t cpu, entry_cpu; /* or UNKNOWN_ID */
	uint64_t incident; /* of a slow or stuck span; else 0 */
};

static inline uint64_t hit_duration(const struct hit *hit)
{
	return hit->trigger.time - hit->trigger.entry_time;
}

/* A ring's bytes, from the oldest to the newest. */
struct ring_view {
	struct capture_trace trace; /* without data */
	struct span older, newer;
	bool wrapped; /* some trace has been overwritten */
};

struct ring_copy {
	struct capture_trace trace;
	struct buffer bytes;
	bool wrapped;
	uint64_t private_until; /* older trace may be another tenant's, and is left out */
};

/* A ring that the hit was traced in. */
struct hit_ring {
	bool found, wrapped;
	uint64_t first_time, last_time, size;
};

typedef ARRAY(struct capture_pause) pause_list;

/* A baseline may hold only one ring. A later snapshot then cannot have the other rings' trace from
 * before the baseline, because time would run backwards. */
struct partial_baseline {
	uint64_t time; /* 0 if there is none */
	uint32_t stream;
};

struct snapshot {
	struct hit hit; /* its cause is 0 for the baseline */
	ARRAY(struct hit) other_hits; /* slow spans in it that have no snapshot of their own */
	bool is_last; /* so the rings need not be started again */
	uint64_t time;
	ARRAY(struct ring_copy) copies;
	pause_list left_out; /* for each ring that a baseline did not copy */
	uint64_t paused_in_call; /* the longest pause that the slow call overlaps */
	/* The thread's ring was frozen, and had no room for some of the call. */
	bool ran_full_in_call;
	struct write_batch rings;
	struct sample_copy samples; /* `from` is 0 unless samples are taken */
	struct record_list sideband;
	struct timed_calls calls;
	uint64_t last_sequence;
	struct hit_ring hit_ring, entry_ring; /* they differ if a slow call changed CPUs */
};

/* Does nothing but copy, because tracing is paused until it returns. */
int snapshot_add_ring(struct error *err, struct snapshot *snapshot, const struct ring_view *ring);
/* For an engine that adds to `rings` by itself. `trace` has the times of the whole ring. */
void snapshot_note_ring(struct snapshot *snapshot, const struct capture_trace *trace, bool wrapped,
			size_t size);
/* Whether trimming for the baseline would cost trace from the time of the hit or its call. */
bool snapshot_reaches_behind(const struct snapshot *snapshot,
			     const struct tsc_conversion *conversion, const struct history *history,
			     struct partial_baseline baseline);
/* Moves the part of each copy that can be decoded to `rings`. The history must be up to date. */
int snapshot_trim(struct error *err, struct snapshot *snapshot,
		  const struct tsc_conversion *conversion, const struct history *history,
		  struct partial_baseline baseline);
/* The earliest time in any ring. */
uint64_t snapshot_first_time(const struct snapshot *snapshot);
/* Whether it has samples or trace of the time and the thread of the hit. */
bool snapshot_holds(const struct snapshot *snapshot, const struct hit *hit);
/* Tells the user about the hit, and how much of its call the rings held. */
void snapshot_report(const struct snapshot *snapshot, const char *trigger, uint32_t number,
		     bool modelled_time);
void snapshot_free(struct snapshot *snapshot);
