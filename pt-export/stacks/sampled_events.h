/* Hands samples, and the events that go with them, to pt-export/samples/. */
#pragma once

#include "pt-export/stacks/stack.h"

/* Records what the event shows. Returns true if the stack rules should skip the event. */
bool sampled_events_observe(struct rebuild *rebuild, const struct edge *edge, uint64_t time,
			    const uint64_t *values);
/* Takes the values of an EVENT_SHORT_WAITS. They describe an interval, not the event's own time. */
void sampled_events_note_short_waits(struct rebuild *rebuild, struct cursor values);
void sampled_events_note_release(struct rebuild *rebuild, const struct edge *edge, uint64_t time,
				 struct cursor values);
void sampled_events_note_stage(struct rebuild *rebuild, const struct edge *edge,
			       struct cursor values);

static inline bool rebuild_has_indicator(const struct rebuild *rebuild)
{
	const struct source *source = catalog_source(rebuild->catalog);

	/* With --slower-than, the indicator's own calls were timed. */
	return !source->slower_than &&
	       strcmp(catalog_string(rebuild->catalog, source->trigger), STOP_INDICATOR) == 0;
}

/* Whether what the recorder timed is not a call, but only begins or ends at the trigger. */
static inline bool rebuild_has_spans(const struct rebuild *rebuild)
{
	return catalog_source(rebuild->catalog)->flags & SOURCE_SPANS ||
	       rebuild_has_indicator(rebuild);
}
