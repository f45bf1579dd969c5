/* A value that is made from an array's own items can be pushed on it, however it grows. */
#include "common/util/array.h"
#include "tests/unit_check.h"

int main(void)
{
	struct error err = { 0 };
	ARRAY(uint64_t) sums = { 0 };

	CHECK(ARRAY_PUSH(&err, &sums, 1) == 0);
	for (uint64_t i = 1; i < 100000; i++) {
		/* An allocator writes over the first item of what it frees. */
		const uint64_t *first = sums.items, *last = &ARRAY_LAST(&sums);
		void *in_the_way = malloc(64);

		CHECK(ARRAY_PUSH(&err, &sums, *first + *last) == 0);
		free(in_the_way);
		CHECK_EQUAL(ARRAY_LAST(&sums), i + 1);
	}
	array_free(&sums);
	return 0;
}
