/* Passes the hits of the trigger's breakpoints on to the recorder. While a timed call runs, it
 * looks at the call now and then: whether it is still on the stack, late or stuck, at its strings,
 * and where its goroutine is parked. */
#pragma once

#include "pt-record/perf/hot_trigger.h"
#include "pt-record/perf/parked_goroutines.h"

/* Zero it, then call trigger_hits_init. */
struct trigger_hits {
	const struct engine_context *context;
	struct breakpoint_events *breakpoints;
	struct call_timer *timer; /* NULL unless calls are timed */
	uint64_t last_snapshot_end; /* an earlier hit is in that snapshot already */

	struct hot_trigger hot;
	struct thread_breakpoints thread_breakpoints;
	struct parked_goroutines parked;
	ARRAY(uint64_t)
	urgent_calls; /* keys of those to be looked at as soon as the hits are read */
	uint64_t next_look; /* the earliest that is due to any other */
	int alarm; /* a timerfd */
	uint64_t alarm_time;
	uint64_t last_hit_time, last_hit_read_at; /* on the perf clock, and on the monotonic one */
};

/* Also initialises `breakpoints`. */
int trigger_hits_init(struct error *err, struct trigger_hits *hits,
		      const struct engine_context *context, struct breakpoint_events *breakpoints,
		      const struct event_scope *scope);
int trigger_hits_service(struct error *err, struct trigger_hits *hits);
/* Arms the code that JIT compilers have named since the last call. */
int trigger_hits_follow_jit(struct error *err, struct trigger_hits *hits);
/* After threads have exited. */
void trigger_hits_collect_garbage(struct trigger_hits *hits);
/* Also frees the breakpoints. */
void trigger_hits_free(struct trigger_hits *hits);
