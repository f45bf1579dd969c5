/* Growable arrays. A zeroed array is empty. */
#pragma once

#include "common/util/error.h"

#define ARRAY(type)                     \
	struct {                        \
		typeof(type) *items;    \
		size_t count, capacity; \
	}

int array_grow(struct error *err, void *items_field, size_t *capacity, size_t wanted,
	       size_t item_size);

/* Makes room for `wanted` items in all. Returns 0 or -1. */
#define ARRAY_RESERVE(err, array, wanted)                                                     \
	((wanted) <= (array)->capacity ? 0                                                    \
				       : array_grow(err, &(array)->items, &(array)->capacity, \
						    wanted, sizeof(*(array)->items)))

/* Tells the static analyser that an array with room has items. */
#define ARRAY_ITEMS(array) ((array)->items ? (void)0 : __builtin_unreachable(), (array)->items)

/* Appends a value, which may be a compound literal. Returns 0 or -1. The value is evaluated first,
 * because it may be made from items that growth would move. */
#define ARRAY_PUSH(err, array, ...)                                            \
	({                                                                     \
		typeof(*(array)->items) pushed_ = (__VA_ARGS__);               \
		ARRAY_RESERVE(err, array, (array)->count + 1) < 0              \
			? -1                                                   \
			: (ARRAY_ITEMS(array)[(array)->count++] = pushed_, 0); \
	})

/* Grows to at least `wanted` items; the new ones are zero. Returns 0 or -1. */
#define ARRAY_EXTEND(err, array, wanted)                                                           \
	((wanted) <= (array)->count                                                                \
		 ? 0                                                                               \
		 : array_extend(err, &(array)->items, &(array)->count, &(array)->capacity, wanted, \
				sizeof(*(array)->items)))

int array_extend(struct error *err, void *items_field, size_t *count, size_t *capacity,
		 size_t wanted, size_t item_size);

/* Removes `number` items from `index` on, which must exist. The rest keep their order. */
#define ARRAY_REMOVE(array, index, number) \
	array_remove((array)->items, &(array)->count, index, number, sizeof(*(array)->items))

void array_remove(void *items, size_t *count, size_t index, size_t number, size_t item_size);

/* Removes the first items, as long as their `field` is less than `limit`. Gives their number. */
#define ARRAY_DROP_BEFORE(array, field, limit)                                                \
	({                                                                                    \
		size_t dropped_ = 0;                                                          \
		while (dropped_ < (array)->count && (array)->items[dropped_].field < (limit)) \
			dropped_++;                                                           \
		ARRAY_REMOVE(array, 0, dropped_);                                             \
		dropped_;                                                                     \
	})

#define ARRAY_LAST(array) (ARRAY_ITEMS(array)[(array)->count - 1])

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name being declared */
#define ARRAY_EACH(item, array)                              \
	for (typeof(&*(array)->items) item = (array)->items; \
	     (size_t)(item - (array)->items) < (array)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define ARRAY_SORT(array, compare)                                                                \
	((array)->count ? qsort((array)->items, (array)->count, sizeof(*(array)->items), compare) \
			: (void)0)

/* Works with AUTO, and leaves the array empty. */
void array_free(void *array);
