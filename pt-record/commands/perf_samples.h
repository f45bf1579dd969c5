/* A recording's samples as perf wants them: each kind under an event of its own. */
#pragma once

#include "common/ptrec/capture.h"

/* The event that would have given these samples. It lacks what all events of a file share. */
struct perf_event_attr perf_samples_event(const struct capture_samples *samples);

/* Appends the samples as records of that event, whose id is `id`. Raises `*cpu_count` to hold their
 * CPUs. False if a sample is malformed; those before it are kept. */
bool perf_samples_encode(struct buffer *records, const struct capture_samples *samples, uint64_t id,
			 uint32_t *cpu_count);
