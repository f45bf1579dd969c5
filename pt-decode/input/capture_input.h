/* Feeds a recording or a perf.data to the decoder. */
#pragma once

#include "common/capture/capture_reader.h"
#include "common/util/units.h"
#include "pt-decode/input/decoder.h"

/* Recordings joined by `cat` give as many streams. */
int decode_capture(struct error *err, struct capture_reader *reader, const char *name,
		   struct decode_options options, const struct time_range *range,
		   struct output *out, struct kept_code *kept, struct decode_totals *totals);
