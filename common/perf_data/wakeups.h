/* The wake-ups in a perf.data that has the tracepoints sched:sched_waking and sched:sched_switch.
 */
#pragma once

#include "common/perf_data/index.h"

/* Reads the tracepoints' layouts from perf's "tracing data". */
void perf_read_tracing_data(struct perf_index *index, struct cursor data);

/* Appends a struct capture_wakeup for each wake-up, in order of time. `kallsyms` may be empty. */
int perf_wakeups_find(struct error *err, struct perf_index *index, struct span kallsyms,
		      struct buffer *wakeups);
