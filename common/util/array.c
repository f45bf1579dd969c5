#include "common/util/array.h"

/* Arrays of any item type pass through here, so their pointers are copied as bytes. */
struct any_array {
	void *items;
	size_t count, capacity;
};

int array_grow(struct error *err, void *items_field, size_t *capacity, size_t wanted,
	       size_t item_size)
{
	size_t new_capacity = max_u64(wanted, max_u64(*capacity * 2, 8));
	void *items;

	memcpy(&items, items_field, sizeof(items));
	items = reallocarray(items, new_capacity, item_size);
	if (!items)
		return error_memory(err);
	memcpy(items_field, &items, sizeof(items));
	*capacity = new_capacity;
	return 0;
}

int array_extend(struct error *err, void *items_field, size_t *count, size_t *capacity,
		 size_t wanted, size_t item_size)
{
	uint8_t *items;

	if (wanted > *capacity && array_grow(err, items_field, capacity, wanted, item_size) < 0)
		return -1;
	memcpy(&items, items_field, sizeof(items));
	memset(items + *count * item_size, 0, (wanted - *count) * item_size);
	*count = wanted;
	return 0;
}

void array_remove(void *items, size_t *count, size_t index, size_t number, size_t item_size)
{
	if (!number)
		return; /* an empty array may have no items to point to */

	uint8_t *first = (uint8_t *)items + index * item_size;

	*count -= number;
	memmove(first, first + number * item_size, (*count - index) * item_size);
}

void array_free(void *array)
{
	struct any_array fields;

	memcpy(&fields, array, sizeof(fields));
	free(fields.items);
	memset(array, 0, sizeof(fields));
}
