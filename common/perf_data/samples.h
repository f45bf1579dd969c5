/* The samples of a perf.data that show where time went. */
#pragma once

#include "common/perf_data/index.h"

/* Keeps in `index->samples` only those, in order of time, and sets `info.sample_period`. */
int perf_samples_select(struct error *err, struct perf_index *index);

/* Gives the samples from `*next` on that lie together in the file, and moves `*next` past them. */
struct capture_samples perf_samples_next(const struct perf_index *index, size_t *next);
