/* A radix sort, for tables where qsort would take much of a short run's time. */
#pragma once

#include "common/util/array.h"

/* Sorts by the uint64_t that each item begins with. Equal items keep their order. */
#define ARRAY_SORT_BY_START(err, array) \
	sort_by_start(err, (array)->items, (array)->count, sizeof(*(array)->items))

int sort_by_start(struct error *err, void *items, size_t count, size_t item_size);
