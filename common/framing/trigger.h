/* Why a snapshot was taken. Both file formats store these values. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The name of the trigger under `--trigger .`, in a recording's header and a stream's source. */
#define STOP_INDICATOR "magic_trace_stop_indicator"
/* Likewise for the triggers that name no code. With UNDECIDED_TRIGGER, FACT_TIMES_REQUESTS says
 * which of the other two the recorder chose. */
#define REQUEST_TRIGGER "@request"
#define BUSY_TRIGGER "@busy"
#define UNDECIDED_TRIGGER "@request or @busy"
/* What messages and views call their spans. */
#define REQUEST_SPAN "[request]"
#define BUSY_SPAN "[busy]"

enum trigger_cause {
	TRIGGER_HIT = 1, /* the function or address was reached */
	TRIGGER_SLOW_CALL,
	TRIGGER_REQUEST, /* Ctrl-C, SIGUSR2 and the like */
	TRIGGER_DURATION,
	TRIGGER_EXIT,
	TRIGGER_CRASH, /* a signal ended the program */
	TRIGGER_STUCK, /* a call of the function was still running after --stuck-after */
	TRIGGER_FAULT, /* a fault went to a handler, and the program did not survive it */
};

/* Whether it came from --trigger. */
static inline bool trigger_is_hit(uint64_t cause)
{
	return cause == TRIGGER_HIT || cause == TRIGGER_SLOW_CALL || cause == TRIGGER_STUCK;
}

static inline const char *trigger_cause_name(uint64_t cause)
{
	static const char *const names[] = { "unknown", "hit",	 "slow-call", "request", "duration",
					     "exit",	"crash", "stuck",     "fault" };

	return names[cause <= TRIGGER_FAULT ? cause : 0];
}
