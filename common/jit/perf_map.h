/* The text in which a JIT compiler names its code (/tmp/perf-PID.map): START SIZE NAME. */
#pragma once

#include "common/util/cursor.h"

struct perf_map_entry {
	uint64_t start, size;
	struct span name;
};

/* Returns false at the end of `text`. An unfinished line stays in `text`. Malformed lines are
 * counted in `bad_lines`. */
bool perf_map_next(struct cursor *text, struct perf_map_entry *ret, size_t *bad_lines);
