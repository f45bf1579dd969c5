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
	/* In a trace: the stack switch that takes the span up, or 0; and whether one ends the run.
	 */
	uint32_t after_switch;
	bool ends_at_switch;
	bool is_stage; /* it is all that its thread did in a stage, on whatever stack */
};

struct stage {
	uint64_t start, end;
	uint32_t kind; /* enum stage_kind, with its flags */
	uint32_t track; /* or NO_TRACK */
	uint32_t text; /* another server's address */
};

/* It begins where the run or the park before it ends. */
struct park {
	uint64_t end;
	uint32_t stack; /* of labels; the last is [parked], or [unsampled] if that is not known */
};

struct timed_span {
	uint64_t start, end;
	uint64_t taken_at; /* after `start` if it stood in a socket, or in a goroutine's queue */
	/* Which stack it is on, or 0: its goroutine's address, or that of its return address. */
	uint64_t stack_address;
	uint32_t track, snapshot; /* at its start */
	uint32_t end_tid;
	uint32_t function; /* a label; 0 if the span is no call, as with pt-record --until */
	uint32_t caller; /* likewise; 0 if the recorder did not tell it */
	uint32_t path; /* of a call, a stack of labels: its callers, and then its function */
	bool is_goroutine;
	bool is_busy; /* it was found for a stop indicator: see busy_spans.h */
	bool is_stuck; /* it had not ended by `end` */
	/* In order of time. It has no run if it lies inside another span on its stack. */
	uint32_t first_run, run_count;
	uint32_t first_park, park_count;
	uint32_t first_stage, stage_count;
	/* Of a request: a text for its socket, and when its first part came if that was earlier. */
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

/* Whether it was ever off its first thread. */
static inline bool span_parks(const struct timed_span *span)
{
	return span->run_count > 1 || span->park_count;
}
