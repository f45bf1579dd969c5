/* What the recorder timed. A span is one record, whichever threads ran it.
 *
 * A RUN is an interval in which one thread ran the span. Between two runs, the span's goroutine or
 * fiber was off every thread, and PARKS give its stack there. Most spans have a single run.
 *
 *     thread 1    |-- run --|
 *     thread 2                                |-- run --|
 *     the span    (---------|- park -|- park -|---------)
 *
 * A thread's timeline shows each run as a slice. The views that measure calls are given the span
 * whole: see filters/spans.c.
 *
 * A request, or a span under --key, has STAGES too: see stages.h. */
#pragma once

#include "common/framing/stages.h"
#include "common/util/array.h"

#define NO_TRACK UINT32_MAX

struct run {
	uint64_t start, end;
	uint32_t track, snapshot;
	uint32_t span; /* an index */
	/* In a trace: the stack switch that resumes the span, or 0; and whether a switch ends the
	 * run. */
	uint32_t after_switch;
	bool ends_at_switch;
	bool is_stage; /* the run is all that its thread did in a stage, on any stack */
};

struct stage {
	uint64_t start, end;
	uint32_t kind; /* enum stage_kind, with its flags */
	uint32_t track; /* or NO_TRACK */
	uint32_t text; /* another server's address */
};

/* A park begins where the previous run or park ends. */
struct park {
	uint64_t end;
	uint32_t stack; /* of labels; the last is [parked], or [unsampled] if that is not known */
};

struct timed_span {
	uint64_t start, end;
	/* When work on it began: after `start` if it waited in a socket or a queue. */
	uint64_t taken_at;
	/* Identifies the span's stack: its goroutine's address, the address of its return address,
	 * or 0. */
	uint64_t stack_address;
	uint32_t track, snapshot; /* at its start */
	uint32_t end_tid;
	uint32_t function; /* a label; 0 if the span is not a call, as with pt-record --until */
	uint32_t caller; /* a label; 0 if the recorder did not report the caller */
	uint32_t path; /* for a call, a label stack: its callers, and then its function */
	bool is_goroutine;
	bool is_busy; /* it was found for a stop indicator: see busy_spans.h */
	bool is_stuck; /* it had not ended by `end` */
	/* In order of time. A span has no run if it lies inside another span on the same stack. */
	uint32_t first_run, run_count;
	uint32_t first_park, park_count;
	uint32_t first_stage, stage_count;
	/* For a request: its socket as a text id, and when its first part arrived if that was
	 * before `start`. */
	uint32_t socket;
	uint64_t first_part;
	bool is_like_control_frame;
};

struct spans {
	ARRAY(struct timed_span) all;
	ARRAY(struct run) runs;
	ARRAY(struct park) parks;
	ARRAY(struct stage) stages;
};

/* Whether the span ever left its first thread. */
static inline bool span_parks(const struct timed_span *span)
{
	return span->run_count > 1 || span->park_count;
}
