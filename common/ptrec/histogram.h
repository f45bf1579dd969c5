/* Reads the histogram of a recording's spans, which event streams carry too. */
#pragma once

#include "common/ptrec/capture.h"

/* False if its buckets are out of order, or its figures are too large to compute with. The
 * functions below need a histogram that has passed this check. */
bool capture_histogram_is_sound(const struct capture_histogram *histogram);
uint64_t capture_histogram_count(const struct capture_histogram *histogram);
/* The duration that stands for all spans of the bucket. */
uint64_t capture_bucket_middle(const struct capture_histogram *histogram,
			       struct capture_bucket bucket);
/* About the smallest duration that `percent` of the spans do not exceed; 0 if there are none. */
uint64_t capture_histogram_percentile(const struct capture_histogram *histogram, unsigned percent);
