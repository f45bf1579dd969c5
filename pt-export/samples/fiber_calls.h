/* Cuts the timed calls of fibers and goroutines into PARTS, one for each time that a thread ran
 * them. Each part is then drawn as a timed call of that thread, between two stack switches, so that
 * timeline/whole_calls.h joins the parts as it does those of a trace. */
#pragma once

#include "pt-export/samples/observations.h"
#include "pt-export/timeline/rebuild_options.h"
#include "pt-export/timeline/timeline.h"

/* Replaces the threads' calls, if there are signs of fibers. */
int fiber_calls_split(struct error *err, struct observations *observations,
		      struct rebuild_options options, struct timeline *timeline);
