/* Feeds bare trace to the decoder, with the code and the clock that the command line gives. */
#pragma once

#include "common/cli/options.h"
#include "common/util/units.h"
#include "pt-decode/input/decoder.h"

struct raw_options {
	const char *path, *cpu, *tsc_ctc, *time_conversion;
	string_list elf_files, images, filters;
	uint64_t mtc_period, nominal_ratio;
};

void raw_options_deinit(struct raw_options *raw);
/* True if an option that only --raw uses was given. */
bool raw_options_given(const struct raw_options *raw);

int decode_raw(struct error *err, const struct raw_options *raw, struct decode_options options,
	       const struct time_range *range, struct output *out, struct decode_totals *totals);
