/* Which of a perf.data's events are passed on, and as what.
 *
 * `perf report` has a table for each event. We have one timeline, so one event gives the weights.
 * If that is a clock or cycles, its samples are timer samples, and context switches and breakpoints
 * go with them. Any other event says nothing about time: its samples are counts, and stand
 * alone. */
#pragma once

#include "common/perf_data/index.h"

/* Sets each event's `use`, keeps only the samples that have one, and describes them in the index's
 * `info`. `wanted` is the name of the event that is to give the weights, or NULL. */
int perf_select_samples(struct error *err, struct perf_index *index, const char *wanted);
