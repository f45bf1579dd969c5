/* The trace of a recording's last two snapshots, from which CAPTURE_REPEAT items are made whole. */
#pragma once

#include "common/ptrec/capture.h"
#include "common/util/hash.h"

struct snapshot_trace {
	ARRAY(struct kept_piece) pieces;
	struct map newest_by_stream; /* an index in `pieces`, plus one */
	uint64_t size;
};

/* Zeroed, it is empty. */
struct earlier_trace {
	bool has_snapshots;
	struct snapshot_trace previous, current;
	struct buffer joined;
};

/* Leaves it empty and usable. */
void earlier_trace_clear(struct earlier_trace *earlier);

/* Call this with every item. It turns a CAPTURE_REPEAT into a piece of trace, which is valid until
 * the next call. Returns 1 if that piece lacks its start because the bytes to repeat were lost to
 * damage, and otherwise 0 or -1. */
int earlier_trace_take(struct error *err, struct earlier_trace *earlier, struct capture_item *item);
