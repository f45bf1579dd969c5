/* A radix sort, for tables where qsort would take much of a short run's time. */
#pragma once

#include "common/util/array.h"

/* Sorts by the uint64_t that each item begins with. Equal items keep their order. */
#define ARRAY_SORT_BY_START(err, array) \
	sort_by_start(err, (array)->items, (array)->count, sizeof(*(array)->items))

/* How many items of an array in that order start at or before `address`. */
#define ARRAY_COUNT_UP_TO(array, address) \
	count_up_to((array)->items, (array)->count, sizeof(*(array)->items), address)

static inline size_t count_up_to(const void *items, size_t count, size_t item_size,
				 uint64_t address)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = (low + count) / 2;
		uint64_t start;

		memcpy(&start, (const uint8_t *)items + middle * item_size, sizeof(start));
		if (start <= address)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

int sort_by_start(struct error *err, void *items, size_t count, size_t item_size);
