/* Finds the work that led to a stop indicator which does not tell when that work began.
 *
 * A thread is busy from when it leaves its IDLE WAIT until it is back there. That wait is a poll of
 * any kind, or else the path at which the thread waits most often. The span that has the hit ends
 * at the hit, and the thread's others show what is typical. */
#pragma once

#include "pt-export/timeline/timeline.h"

/* Adds them to an unfiltered timeline, for each recording whose spans are named BUSY_SPAN. */
int busy_spans_add(struct error *err, struct timeline *timeline);
