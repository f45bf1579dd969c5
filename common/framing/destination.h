/* Opens the output that a user named with -o, unless that would destroy a file that cannot be made
 * again. A glob easily names such a file by mistake: `pt-decode -o *.ptrec`. */
#pragma once

#include "common/io/output.h"

#define RECORDING_OUTPUT (OUTPUT_BINARY | OUTPUT_PRIVATE | OUTPUT_RECORDING)

/* Like output_open. Only a recording may replace a recording or a perf.data. */
int destination_open(struct error *err, struct output *out, const char *path, unsigned flags);
/* Refuses a `path` that is one of the inputs. Any may be NULL or "-". */
int destination_spare_inputs(struct error *err, const char *path, const char *const *inputs,
			     size_t count);
