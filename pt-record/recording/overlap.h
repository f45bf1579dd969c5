/* Finds the trace that a snapshot shares with the one before it, so that it is stored once. Only a
 * hash of each PSB segment is kept, since the rings may be large. */
#pragma once

#include "common/ptrec/capture.h"
#include "common/util/hash.h"

struct hashed_snapshot {
	ARRAY(struct hashed_segment) segments;
	struct map first_by_stream; /* an index in `segments`, plus one */
	uint64_t size;
};

/* Zeroed, it is empty. */
struct overlaps {
	bool has_snapshots;
	struct hashed_snapshot previous, current;
};

/* The first `size` bytes of some trace are those at offset `from` of its stream. */
struct overlap {
	uint64_t from, size;
};

void overlaps_free(struct overlaps *overlaps);
void overlaps_begin_snapshot(struct overlaps *overlaps);
/* Call this with each ring's whole trace, uncompressed and with its offset set. */
int overlaps_add(struct error *err, struct overlaps *overlaps, const struct capture_trace *trace,
		 struct overlap *ret);
