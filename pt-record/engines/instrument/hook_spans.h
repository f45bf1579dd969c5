/* The source of spans that the target times itself, in runtime/spans.c. It checks what the rings
 * report and hands that to the tracker, with a copy of the spans that are open. */
#pragma once

#include "pt-record/engines/instrument/tenants.h"

struct hook_spans {
	struct tenants *tenants;
	struct tracker *tracker; /* NULL if the target times nothing */
	struct span_source source;
	struct span_counts retired; /* of the rings that have been freed */
	/* A recent copy, since a target that takes us for dead empties its rings. */
	struct span_counts saved;
	uint64_t next_saving;
	uint64_t reporting; /* when the target reported the span now being passed on; or 0 */
	uint64_t window_start, started_before; /* for the rate of spans */
};

/* Whether the target could time the trigger itself; enum trigger_fit has the remaining conditions.
 * Set `is_yet_to_start` if the command only starts the program, as taskset does. */
bool hook_spans_suit(const struct settings *settings, const struct target *target,
		     bool is_yet_to_start);
/* Sets the tenants' rules. `spans` must not move afterwards. */
int hook_spans_init(struct error *err, struct hook_spans *spans, struct tenants *tenants);
/* Tells the tracker what has happened, and thaws the rings. */
int hook_spans_report(struct error *err, struct hook_spans *spans);
/* Keeps the counts of a ring that is about to be freed. */
void hook_spans_retire(struct hook_spans *spans, const struct hook_ring *ring);
void hook_spans_free(struct hook_spans *spans);
