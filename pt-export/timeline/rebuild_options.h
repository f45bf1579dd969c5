/* What the user can choose about the stack rules. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum tail_call_style {
	TAIL_CALLS_NESTED,
	TAIL_CALLS_SIBLING,
};

struct rebuild_options {
	uint64_t thread_count; /* at least 1 */
	uint64_t unbundled_events; /* the first so many events of the input are not bundled */
	/* The function that a question is about, "" for the trigger's, or NULL. It changes no
	 * result. */
	const char *subject;
	enum tail_call_style tail_calls;
	bool marks_branches; /* put conditional and indirect branches on the timeline */
	/* Keep what timeline/whole_calls.h needs to join traced calls that park. */
	bool marks_switches;
	bool marks_parked_time; /* give those calls a [parked] slice */
};
