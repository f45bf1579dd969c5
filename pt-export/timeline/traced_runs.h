/* Finds in a trace the runs of the spans that are no calls. Such a span goes on wherever the stack
 * that it began on is resumed. */
#pragma once

#include "pt-export/timeline/timeline.h"

/* For the unfiltered timeline. */
int traced_runs_find(struct error *err, struct timeline *timeline);
