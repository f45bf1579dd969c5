/* Finds in a trace the runs of spans that are not calls. Such a span goes on wherever the stack
 * that it began on is resumed. */
#pragma once

#include "pt-export/timeline/timeline.h"

/* The timeline must be unfiltered. */
int traced_runs_find(struct error *err, struct timeline *timeline);
