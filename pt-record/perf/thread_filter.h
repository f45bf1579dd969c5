/* A set of threads as a tracepoint's filter. */
#pragma once

#include "common/util/buffer.h"
#include "common/util/hash.h"

/* Appends a test that `field` is one of the map's keys. The kernel evaluates it at every event of
 * the machine, so a scattered set is widened to a few ranges. */
int thread_filter_append(struct error *err, struct buffer *filter, const char *field,
			 const struct map *tids);
