/* Arrays in pages of their own, for large tables that are read at random: they are aligned, they
 * grow without a copy, and they use huge pages where the kernel grants them. */
#pragma once

#include "common/util/array.h"

/* As ARRAY_RESERVE. Such an array must grow by this alone, and be freed by PAGED_ARRAY_FREE. */
#define PAGED_ARRAY_RESERVE(err, array, wanted)                                               \
	((wanted) <= (array)->capacity ? 0                                                    \
				       : pages_grow(err, &(array)->items, &(array)->capacity, \
						    wanted, sizeof(*(array)->items)))

#define PAGED_ARRAY_FREE(array)                                                   \
	(pages_free((array)->items, (array)->capacity * sizeof(*(array)->items)), \
	 memset(array, 0, sizeof(*(array))))

int pages_grow(struct error *err, void *items_field, size_t *capacity, size_t wanted,
	       size_t item_size);
void pages_free(void *pages, size_t size);
