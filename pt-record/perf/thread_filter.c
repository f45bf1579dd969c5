#include "pt-record/perf/thread_filter.h"

#include <inttypes.h>

/* Two fields of this many ranges fit in the page that the kernel allows a filter. */
#define RANGE_LIMIT 40

typedef ARRAY(uint64_t) number_list;

static int compare_numbers(const void *left, const void *right)
{
	return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* The widest step between neighbours that must be bridged to keep within the limit. */
static int find_widest_step(struct error *err, const number_list *tids, uint64_t *ret)
{
	AUTO(array_free) number_list steps = { 0 };

	for (size_t i = 1; i < tids->count; i++) {
		if (ARRAY_PUSH(err, &steps, tids->items[i] - tids->items[i - 1]) < 0)
			return -1;
	}
	ARRAY_SORT(&steps, compare_numbers);
	*ret = steps.count < RANGE_LIMIT ? 1 : steps.items[steps.count - RANGE_LIMIT];
	return 0;
}

int thread_filter_append(struct error *err, struct buffer *filter, const char *field,
			 const struct map *tids)
{
	AUTO(array_free) number_list sorted = { 0 };
	uint64_t widest_step;

	MAP_EACH(slot, tids) {
		if (ARRAY_PUSH(err, &sorted, slot->key) < 0)
			return -1;
	}
	ARRAY_SORT(&sorted, compare_numbers);
	if (find_widest_step(err, &sorted, &widest_step) < 0)
		return -1;
	if (!sorted.count)
		buffer_printf(filter, "%s<0", field);
	for (size_t first = 0, end; first < sorted.count; first = end) {
		for (end = first + 1; end < sorted.count &&
				      sorted.items[end] - sorted.items[end - 1] <= widest_step;)
			end++;
		buffer_printf(filter, "%s(%s>=%" PRIu64 "&&%s<=%" PRIu64 ")", first ? "||" : "",
			      field, sorted.items[first], field, sorted.items[end - 1]);
	}
	return buffer_check(err, filter);
}
