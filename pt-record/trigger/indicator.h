/* As in magic-trace, a TSC value in the stop indicator's first argument starts a span there. */
#pragma once

#include "common/ptrec/capture.h"

/* A value from longer ago is not taken for a TSC. */
#define LONGEST_INDICATED_SPAN (30 * NS_PER_SECOND)

/* One instant on the TSC, the monotonic clock and the wall clock. */
struct clock_reading {
	uint64_t tsc, monotonic, realtime;
};

struct clock_reading indicator_read_clocks(void);

/* When the hit's span began, on the recording's clock; 0 if its first argument is not a TSC value.
 * `first` is a reading from when the recording began, and `now` one from after the hit. */
uint64_t indicator_span_start(const struct capture_info *info, struct clock_reading first,
			      struct clock_reading now, const struct capture_trigger *hit);
