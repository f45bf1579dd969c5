#include "common/util/sort.h"

enum {
	DIGIT_BITS = 11,
	DIGIT_VALUES = 1 << DIGIT_BITS
};

/* A key and its item's index. Items are large, so these are sorted and the items moved once. */
struct ranked {
	uint64_t start;
	size_t index;
};

static void sort_by_digit(const struct ranked *from, struct ranked *to, size_t count,
			  unsigned shift)
{
	size_t next[DIGIT_VALUES + 1] = { 0 };

	for (size_t i = 0; i < count; i++)
		next[(from[i].start >> shift) % DIGIT_VALUES + 1]++;
	for (size_t digit = 1; digit < DIGIT_VALUES; digit++)
		next[digit] += next[digit - 1];
	for (size_t i = 0; i < count; i++)
		to[next[(from[i].start >> shift) % DIGIT_VALUES]++] = from[i];
}

int sort_by_start(struct error *err, void *items, size_t count, size_t item_size)
{
	if (count < 2)
		return 0;
	AUTO(free_memory) struct ranked *ranks = reallocarray(NULL, count, 2 * sizeof(*ranks));
	AUTO(free_memory) uint8_t *unsorted = reallocarray(NULL, count, item_size);
	uint64_t varying_bits = 0;

	if (!ranks || !unsorted)
		return error_memory(err);
	struct ranked *order = ranks, *spare = ranks + count;

	memcpy(unsorted, items, count * item_size);
	for (size_t i = 0; i < count; i++) {
		memcpy(&order[i].start, unsorted + i * item_size, sizeof(uint64_t));
		order[i].index = i;
		varying_bits |= order[i].start ^ order[0].start;
	}
	for (unsigned shift = 0; shift < 64 && varying_bits >> shift; shift += DIGIT_BITS) {
		struct ranked *sorted = spare;

		sort_by_digit(order, sorted, count, shift);
		spare = order;
		order = sorted;
	}
	for (size_t i = 0; i < count; i++)
		memcpy((uint8_t *)items + i * item_size, unsorted + order[i].index * item_size,
		       item_size);
	return 0;
}
