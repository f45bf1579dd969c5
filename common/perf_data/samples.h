/* Writes a perf.data's samples as a recording has them. However perf recorded a sample's weight and
 * its callers, they end up in the period and the call chain. */
#pragma once

#include "common/perf_data/index.h"

/* Gives the samples from `*next` on that are of one event, and moves `*next` past them. Their
 * records are in `records`. */
int perf_samples_next(struct error *err, const struct perf_index *index, size_t *next,
		      struct buffer *records, struct capture_samples *ret);
