/* Address ranges that may nest. Add them all, sort once, then look up. */
#pragma once

#include <elfutils/libdw.h>

#include "common/util/array.h"

struct indexed_range {
	uint64_t start, end;
	uint32_t value;
	uint32_t enclosing; /* index + 1 of the last range before this one that overlaps it */
};

struct range_index {
	ARRAY(struct indexed_range) ranges;
	/* Linkers move the debug information of discarded code to address 0, from where it may
	 * overlap real code up to this address. Such ranges are left out. */
	uint64_t discarded_end;
};

/* Gives the DIE's ranges a `value`, which is not 0. Returns 1 if it has any, 0 if not, or -1. */
int range_index_add(struct error *err, struct range_index *index, Dwarf_Die *die, uint32_t value);
/* Like range_index_add, for the addresses that a unit's line table covers. */
int range_index_add_lines(struct error *err, struct range_index *index, Dwarf_Die *unit_die,
			  uint32_t value);
void range_index_sort(struct range_index *index);
/* The value of the covering range that starts last, the highest among equals; or 0. */
uint32_t range_index_find(const struct range_index *index, uint64_t address);
void range_index_free(struct range_index *index);
