#include "pt-decode/pt/packets/timestamps.h"

#include "common/util/sort.h"

enum {
	VECTOR_SLACK = 16
};

static int grow(struct error *err, void *field, size_t capacity, size_t item_size)
{
	size_t had = 0;

	return array_grow(err, field, &had, capacity, item_size);
}

int timestamps_reserve(struct error *err, struct timestamps *timestamps, size_t more)
{
	size_t wanted = timestamps->count + more + VECTOR_SLACK;

	if (wanted <= timestamps->capacity)
		return 0;
	wanted = max_u64(wanted, 2 * timestamps->capacity);
	if (grow(err, &timestamps->tsc, wanted, sizeof(*timestamps->tsc)) < 0 ||
	    grow(err, &timestamps->token_index, wanted, sizeof(*timestamps->token_index)) < 0 ||
	    grow(err, &timestamps->cycles, wanted, sizeof(*timestamps->cycles)) < 0)
		return -1;
	timestamps->capacity = wanted;
	return 0;
}

void timestamps_free(struct timestamps *timestamps)
{
	free(timestamps->tsc);
	free(timestamps->token_index);
	free(timestamps->cycles);
	*timestamps = (struct timestamps){ 0 };
}

size_t timestamps_token_at(const struct timestamps *timestamps, uint64_t tsc)
{
	size_t low = BISECT(i, 0, timestamps->count - 1, timestamps->tsc[i] < tsc);

	return timestamps->token_index[low];
}
