/* Searching sorted tables, and a radix sort for those where qsort would take much of a short run's
 * time. */
#pragma once

#include "common/util/array.h"

/* Sorts by the uint64_t that each item begins with. Equal items keep their order. */
#define ARRAY_SORT_BY_START(err, array) \
	sort_by_start(err, (array)->items, (array)->count, sizeof(*(array)->items))

/* Binary search. Gives the first `index` in [first, end) for which the expression `is_before` is
 * false, as it must be for all later ones. If there is none, gives the larger of the two bounds. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `index` is a name being declared */
#define BISECT(index, first, end, is_before)               \
	({                                                 \
		size_t low_ = (first), high_ = (end);      \
		while (low_ < high_) {                     \
			size_t index = (low_ + high_) / 2; \
			if (is_before)                     \
				low_ = index + 1;          \
			else                               \
				high_ = index;             \
		}                                          \
		low_;                                      \
	})
/* NOLINTEND(bugprone-macro-parentheses) */

/* How many items of an array in that order start at or before `address`. */
#define ARRAY_COUNT_UP_TO(array, address) \
	count_up_to((array)->items, (array)->count, sizeof(*(array)->items), address)

static inline uint64_t start_of_item(const void *items, size_t index, size_t item_size)
{
	uint64_t start;

	memcpy(&start, (const uint8_t *)items + index * item_size, sizeof(start));
	return start;
}

static inline size_t count_up_to(const void *items, size_t count, size_t item_size,
				 uint64_t address)
{
	return BISECT(i, 0, count, start_of_item(items, i, item_size) <= address);
}

int sort_by_start(struct error *err, void *items, size_t count, size_t item_size);
