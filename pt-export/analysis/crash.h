/* What a thread was doing when a signal ended its program. */
#pragma once

#include "pt-export/timeline/timeline.h"

#define LAST_CALLS 12

struct crash_frame {
	uint64_t start;
	uint32_t label;
	uint32_t file, line; /* where it was: a text and a number, or 0 */
};

/* Calls of one function from one place, one after the other. */
struct recent_call {
	uint64_t start; /* of the last of them */
	uint64_t repeats;
	uint32_t label, depth;
};

/* Zero it to start. */
struct crash {
	uint64_t signal;
	ARRAY(struct crash_frame) stack; /* the outermost first */
	uint64_t stack_time; /* when the thread had that stack */
	bool is_exact; /* it is the stack of the crash, and not of an earlier moment */
	bool is_sampled;
	/* The oldest first. Samples show none, and calls within system code are left out. */
	struct recent_call last_calls[LAST_CALLS];
	size_t last_call_count;
};

/* A crash begins at the fault that went to a handler, if that was recorded, and else at the signal
 * that ended the program. */
bool crash_begins_at(const struct timeline *timeline, const struct trigger_hit *hit);
/* NULL if there is none. */
const struct trigger_hit *crash_find_first(const struct timeline *timeline);
/* Takes the frames and calls that the filters leave, and their lines from the unfiltered trace. */
int crash_describe(struct error *err, struct crash *crash, struct timeline *timeline,
		   const struct trigger_hit *hit);
void crash_free(struct crash *crash);
