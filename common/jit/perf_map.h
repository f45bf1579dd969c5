/* The text in which a JIT compiler names its code (/tmp/perf-PID.map): START SIZE NAME. */
#pragma once

#include "common/util/cursor.h"

struct perf_map_entry {
	uint64_t start, size;
	struct span name;
};

/* False at the end, with `text` at the start of an unfinished line. Lines that make no sense
 * add to `bad_lines`. */
bool perf_map_next(struct cursor *text, struct perf_map_entry *ret, size_t *bad_lines);
