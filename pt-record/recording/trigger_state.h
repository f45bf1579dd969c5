/* What the recorder keeps for its trigger. trigger_sites.c follows where the trigger is in each
 * process, and hits.c handles what happens there. */
#pragma once

#include "pt-record/recording/timed_calls.h"
#include "pt-record/spans/tracker.h"
#include "pt-record/trigger/indicator.h"
#include "pt-record/trigger/jit_sites.h"
#include "pt-record/trigger/semaphores.h"

/* Zeroed, it is the state of a recording without a trigger. */
struct trigger_state {
	enum span_subject subject; /* from the settings, until the engine has decided */
	struct site_table sites;
	size_t swept_count; /* the number of sites after the last sweep */
	/* The addresses of the sites that the last sweep found in no process. */
	struct map unmapped;
	struct jit_sites jit;
	struct semaphores semaphores;
	struct tracker *tracker;
	struct timed_calls timed;
	uint64_t written_calls;
	uint64_t covered_until; /* a hit before this time is in a snapshot already */
	/* The trigger is the stop indicator, whose first argument may start a span. */
	bool is_indicator;
	bool has_indicated_span;
	struct clock_reading first_reading; /* for the rate of the TSC */
	bool is_in_go;
	bool lacks_arguments; /* some hit lacks an argument */
	unsigned quiet_looks; /* how many of recorder_advise's looks found no request */
	bool has_advised;
	uint64_t next_advice; /* on the monotonic clock */
};
