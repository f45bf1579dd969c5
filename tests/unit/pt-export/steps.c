/* Steps are read as they were written, on both sides of every limit of the short form. */
#include "pt-export/timeline/steps.h"
#include "tests/unit_check.h"

static size_t words_for(uint64_t clock, uint64_t time, uint32_t code)
{
	uint32_t words[WIDE_STEP_WORDS];
	const uint32_t *end = step_write(words, clock, time, code), *at = words;

	CHECK_EQUAL(step_read(&at, &clock), code);
	CHECK_EQUAL(clock, time);
	CHECK(at == end);
	return (size_t)(end - words);
}

int main(void)
{
	const uint64_t now = UINT64_C(1) << 50, long_delay = 1 << SHORT_DELAY_BITS;
	const uint32_t large_label = 1 << (SHORT_CODE_BITS - STEP_KIND_BITS);

	for (enum step_kind kind = STEP_ENTER; kind <= STEP_MARK; kind++) {
		CHECK_EQUAL(words_for(now, now, step_code(kind, 0)), 1);
		CHECK_EQUAL(words_for(now, now + long_delay - 1, step_code(kind, large_label - 1)),
			    1);
		CHECK_EQUAL(words_for(now, now + long_delay, step_code(kind, 1)), WIDE_STEP_WORDS);
		CHECK_EQUAL(words_for(now, now - 1, step_code(kind, 1)), WIDE_STEP_WORDS);
		CHECK_EQUAL(words_for(now, now, step_code(kind, large_label)), WIDE_STEP_WORDS);
		CHECK_EQUAL(words_for(0, now, step_code(kind, STEP_PAYLOAD_MAX)), WIDE_STEP_WORDS);
	}
	CHECK_EQUAL(words_for(now, now + long_delay - 1, step_code(STEP_OTHER, STEP_BUNDLE)), 1);
	return 0;
}
