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
 * whole: see filters/spans.c. */
#pragma once

#include "common/util/array.h"

/* The name of the spans that pt-export finds itself: see busy_spans.h. */
#define BUSY_SPAN "[busy]"

struct run {
	uint64_t start, end;
	uint32_t track, snapshot;
	uint32_t span; /* an index */
	/* In a trace: the stack switch that takes the span up, or 0; and whether one ends the run.
	 */
	uint32_t after_switch;
	bool ends_at_switch;
};

/* It begins where the run or the park before it ends. */
struct park {
	uint64_t end;
	uint32_t stack; /* of labels; the last is [parked], or [unsampled] if that is not known */
};

struct timed_span {
	uint64_t start, end;
	/* Which stack it is on, or 0: its goroutine's address, or that of its return address. */
	uint64_t stack_address;
	uint32_t track, snapshot; /* at its start */
	uint32_t end_tid;
	uint32_t function; /* a label; 0 if the span is no call, as with pt-record --until */
	uint32_t path; /* of a call, a stack of labels: its callers, and then its function */
	bool is_goroutine, is_busy;
	bool is_stuck; /* it had not ended by `end` */
	/* In order of time. It has no run if it lies inside another span on its stack. */
	uint32_t first_run, run_count;
	uint32_t first_park, park_count;
};

struct spans {
	ARRAY(struct timed_span) all;
	ARRAY(struct run) runs;
	ARRAY(struct park) parks;
};

/* Whether it was ever off its first thread. */
static inline bool span_parks(const struct timed_span *span)
{
	return span->run_count > 1 || span->park_count;
}
