/* Finds the busy spans of a recording that has no spans of its own: one with no trigger, or with a
 * stop indicator which does not tell when its work began.
 *
 * A thread is busy from when it leaves its IDLE WAIT until it is back there. That wait is a poll of
 * any kind, or else the path at which the thread waits most often. Under an indicator, the span
 * that has the hit ends at the hit, and the thread's others show what is typical.
 *
 * With no trigger, a thread's time before its first idle wait is left out, since it is most often
 * the program's start. It counts only if no thread ever leaves an idle wait. */
#pragma once

#include "pt-export/timeline/timeline.h"

/* Adds the busy spans to an unfiltered timeline. */
int busy_spans_add(struct error *err, struct timeline *timeline);
