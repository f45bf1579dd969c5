/* Phrases and figures that the views of a comparison share. */
#pragma once

#include "common/util/units.h"
#include "pt-export/analysis/comparison.h"

/* A number of calls that was summed over the typical calls, as a mean for one of them. */
struct short_text format_mean_calls(const struct comparison *comparison, uint64_t sum);
/* 0 unless `whole` is positive. */
double percent(int64_t part, int64_t whole);
/* Appends nothing unless the slow call is only partly in the trace. */
void describe_coverage(const struct slow_call *slow, struct buffer *text);
