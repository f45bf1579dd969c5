#include "pt-decode/pt/packets/marks.h"

enum {
	VECTOR_SLACK = 16
};

static int grow(struct error *err, void *field, size_t capacity, size_t item_size)
{
	size_t had = 0;

	return array_grow(err, field, &had, capacity, item_size);
}

int marks_reserve(struct error *err, struct marks *marks, size_t more)
{
	size_t wanted = marks->count + more + VECTOR_SLACK;

	if (wanted <= marks->capacity)
		return 0;
	wanted = max_u64(wanted, 2 * marks->capacity);
	if (grow(err, &marks->tsc, wanted, sizeof(*marks->tsc)) < 0 ||
	    grow(err, &marks->position, wanted, sizeof(*marks->position)) < 0 ||
	    grow(err, &marks->cycles, wanted, sizeof(*marks->cycles)) < 0)
		return -1;
	marks->capacity = wanted;
	return 0;
}

void marks_free(struct marks *marks)
{
	free(marks->tsc);
	free(marks->position);
	free(marks->cycles);
	*marks = (struct marks){ 0 };
}

size_t marks_position_at(const struct marks *marks, uint64_t tsc)
{
	size_t low = 0, high = marks->count - 1;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (marks->tsc[middle] < tsc)
			low = middle + 1;
		else
			high = middle;
	}
	return marks->position[low];
}
