/* Draws a histogram for a terminal. */
#pragma once

#include "common/io/output.h"
#include "pt-export/analysis/histogram.h"

/* One bar a line. A run of empty bins takes one line. */
void bars_draw(struct output *out, const histogram *bins);
/* Ends a line with "min 4.24 us, p50 4.26 us, p99 4.26 us, max 1.13 ms". With LATENCY_BIASED it
 * omits the p99, which would be a slow call however rare those are. */
void bars_write_percentiles(struct output *out, struct distribution *durations,
			    enum latency_basis basis);
