/* Writes capture items as a recording's chunks, and reads them back. */
#pragma once

#include "common/ptrec/capture.h"

/* zstd's levels. On frames of code, 3 takes a quarter more time than 2, to save 1% of the size. */
enum {
	TRACE_LEVEL = 1,
	CODE_LEVEL = 2
};

/* A recording is its INFO item, the other items, and chunk_write_end. Writing INFO also writes the
 * file header. Blobs are compressed here unless they already are. */
int recording_write(struct error *err, struct output *out, const struct capture_item *item);

enum recording_parse_result {
	RECORDING_ITEM = 1,
	RECORDING_MALFORMED,
	RECORDING_UNKNOWN
};

/* The item points into the chunk or into `scratch`. */
enum recording_parse_result recording_parse(const struct chunk *chunk, struct buffer *scratch,
					    struct capture_item *ret);
/* The defaults for a recording whose INFO chunk was lost. */
void capture_info_default(struct capture_info *info);
