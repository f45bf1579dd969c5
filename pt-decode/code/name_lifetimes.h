/* When each name of generated code holds, where a JIT has used an address more than once.
 *
 * A name comes into being at some moment of its ARRIVAL: an instant for a jitdump, and the time
 * between two readings for a perf map. It ends every earlier name that it overlaps. During the
 * arrival either code may have run, so neither name holds:
 *
 *     time        ------------[ arrival of b ]------------>
 *     the name     a             none           b
 *
 * A name that overlaps no earlier one holds from the start, since a JIT may write it late. */
#pragma once

#include "common/util/array.h"

struct name_arrival {
	uint64_t earliest, latest;
};

#define ARRIVAL_UNKNOWN ((struct name_arrival){ 0, UINT64_MAX })

struct name_lifetime {
	uint64_t start, end; /* addresses */
	uint64_t from, until; /* times */
	const char *symbol;
};

/* At `time`, a name of these addresses begins or ceases to hold. */
struct renaming {
	uint64_t time, start, end;
};

/* Zeroed, it is empty. */
struct name_lifetimes {
	ARRAY(struct name_lifetime) all; /* in the order in which they were added */
	void *latest; /* a tsearch tree of disjoint ranges, each with the last name that it had */
	ARRAY(struct renaming) renamings;
	bool is_unsorted;
};

void name_lifetimes_deinit(struct name_lifetimes *lifetimes);
/* Equal symbols must be the same pointer. An empty range holds for ever. */
int name_lifetimes_add(struct error *err, struct name_lifetimes *lifetimes, uint64_t start,
		       uint64_t end, const char *symbol, struct name_arrival arrival);
bool name_lifetimes_holds(const struct name_lifetimes *lifetimes, size_t index, uint64_t time);
/* Sorts the renamings by time, and counts those that have happened by `time`. */
size_t name_lifetimes_renamings_by(struct name_lifetimes *lifetimes, uint64_t time);
