/* Uses a slow-call trigger to tell the slow call's fiber from others that wait at the same place.
 *
 * The recorder knows when and where that call began, and when it returned. So the stack that is
 * parked just after the entry is the one that the last switch before the return resumes. Until then
 * it is resumed only if no other stack fits. */
#pragma once

#include "common/ptev/event_reader.h"
#include "pt-export/stacks/stack.h"

struct trigger_return {
	uint64_t time;
	struct due_switch after; /* the last switch on its thread before it */
};

/* Zero it to start. */
struct slow_call_scan {
	uint32_t function; /* the function that the trigger fired in */
	struct due_switch last_switch;
	ARRAY(struct trigger_return) returns;
};

/* False if the stream has no slow-call trigger, and so need not be scanned. */
bool slow_calls_begin_scan(struct slow_call_scan *scan, const struct catalog *catalog);
/* Call this for each batch, one thread after another. */
int slow_calls_scan(struct rebuild *rebuild, struct slow_call_scan *scan,
		    const struct batch *batch);
void slow_calls_finish_scan(struct rebuild *rebuild, struct slow_call_scan *scan);
void slow_call_scan_free(struct slow_call_scan *scan);

/* For the running stack, as it parks: the switch that is due to resume it, or zeros. */
struct due_switch slow_calls_due(const struct rebuild *rebuild);
