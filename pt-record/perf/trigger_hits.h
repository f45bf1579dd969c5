/* Passes the hits of the trigger's breakpoints on to the recorder. */
#pragma once

#include "pt-record/perf/breakpoint_events.h"
#include "pt-record/recording/engine.h"

struct call_rate {
	uint64_t calls, since;
	bool has_warned;
};

/* Set `context` and zero the rest. */
struct trigger_hits {
	const struct engine_context *context;
	uint64_t last_snapshot_end; /* an earlier hit is in that snapshot already */
	struct call_rate rate;
};

struct hit_listener trigger_hits_listener(struct trigger_hits *hits);
