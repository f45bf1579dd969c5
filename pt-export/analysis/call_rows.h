/* Every call in order of entry, with what is known only at its end. The list is spooled. */
#pragma once

#include "pt-export/timeline/timeline.h"

#define ROWS_CACHED 256

struct call_row {
	uint64_t start, duration, self_time;
	struct event_counts counts;
	uint64_t descendants; /* the rows that follow and lie within it */
	uint64_t shape; /* a hash of the names and flags of its whole subtree */
	uint32_t label, flags, depth, track, snapshot, unused;
};

struct call_rows {
	uint64_t count;
	struct spool spool;
	uint64_t cache_first, cache_count;
	struct call_row cache[ROWS_CACHED];
};

/* Zero `rows` first. */
int call_rows_build(struct error *err, struct call_rows *rows, struct timeline *timeline);
void call_rows_free(struct call_rows *rows);
/* The row is valid until the next call_rows_get. After a read error it is zeros; see spool_check.
 */
const struct call_row *call_rows_get(struct call_rows *rows, uint64_t index);
