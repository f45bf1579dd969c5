/* Runs all of pt-decode on a capture. */
#pragma once

#include "pt-decode/input/capture_input.h"
#include "tests/fuzz/fuzz.h"

static inline void fuzz_decode(struct input *in, size_t variant)
{
	struct decode_options options = { .level = variant % 3 ? LEVEL_CALLS : LEVEL_BRANCHES,
					  .as_text = variant % 5 == 0,
					  .counts = variant % 7 == 0,
					  .thread_count = 1,
					  .snapshot = UINT64_MAX,
					  .symfs = "/nonexistent" };
	AUTO(capture_closep) struct capture_reader *reader = NULL;
	AUTO(output_deinit) struct output out = { 0 };
	AUTO(kept_code_deinit) struct kept_code kept = KEPT_CODE_EMPTY;
	struct decode_totals totals = { 0 };
	struct time_range range;
	struct error err;

	fuzz_output(&out);
	CHECK(parse_time_range(&err, variant % 11 ? NULL : "+10ns..-10ns", &range) == 0);
	if (capture_open_input(&err, in, &reader) == 0)
		decode_capture(&err, reader, "", options, &range, &out, &kept, &totals);
}
