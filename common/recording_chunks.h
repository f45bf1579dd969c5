/* Turns a recording's chunks back into items. */
#pragma once

#include "common/capture.h"

enum recording_parse_result {
	RECORDING_ITEM = 1,
	RECORDING_MALFORMED,
	RECORDING_UNKNOWN
};

/* The item points into the chunk or into `scratch`. */
enum recording_parse_result recording_parse(const struct chunk *chunk, struct buffer *scratch,
					    struct capture_item *ret);
/* What a recording whose INFO chunk was lost is read with. */
void capture_info_default(struct capture_info *info);
