/* How large the PT rings are, when the user has not said. */
#pragma once

#include "pt-record/recording/engine.h"

/* Without this capability a snapshot ring is one contiguous block, and the kernel has no block
 * larger than LARGEST_CONTIGUOUS_RING. */
#define SCATTERED_RINGS "topa_multiple_entries"
#define LARGEST_CONTIGUOUS_RING (4 * MIB)

/* The size to try first. It may still be too much for the locked-memory limit. */
size_t ring_size_wanted(const struct engine_context *context, size_t ring_count);
/* Says what was chosen, if that is not plainly the default. */
void ring_size_report(const struct engine_context *context, size_t wanted, size_t chosen);
