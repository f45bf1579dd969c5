/* What the recorder keeps for its trigger. trigger_sites.c follows where the trigger is in each
 * process, and hits.c what happens there. */
#pragma once

#include "pt-record/recording/timed_calls.h"
#include "pt-record/spans/tracker.h"
#include "pt-record/trigger/indicator.h"
#include "pt-record/trigger/jit_sites.h"
#include "pt-record/trigger/semaphores.h"

/* A zeroed one is that of a recording without a trigger. */
struct trigger_state {
	enum span_subject subject; /* the settings', until the engine has decided */
	struct site_table sites;
	size_t swept_count; /* of sites, after the last sweep */
	struct map unmapped; /* the addresses of those that it found in no process */
	struct jit_sites jit;
	struct semaphores semaphores;
	struct tracker *tracker;
	struct timed_calls timed;
	uint64_t written_calls;
	uint64_t covered_until; /* an earlier hit that times nothing is in a snapshot already */
	bool is_indicator; /* its first argument may start a span */
	bool has_indicated_span;
	struct clock_reading first_reading; /* for the rate of the TSC */
	bool is_in_go;
	bool lacks_arguments; /* in some hit */
	unsigned quiet_looks; /* for advice, that found no request */
	bool has_advised;
	uint64_t next_advice; /* on the monotonic clock */
};
