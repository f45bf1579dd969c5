/* Feeds a recording or a perf.data to the decoder. */
#pragma once

#include "common/capture/capture_reader.h"
#include "common/util/units.h"
#include "pt-decode/input/decoder.h"

/* Each of several recordings that were joined by `cat` gives its own stream. */
int decode_capture(struct error *err, struct capture_reader *reader, const char *name,
		   struct decode_options options, const struct time_range *range,
		   struct output *out, struct kept_code *kept, struct decode_totals *totals);
