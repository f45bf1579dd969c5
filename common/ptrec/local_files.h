/* Finds on this host the JIT files that a perf.data points to but does not hold. */
#pragma once

#include "common/elf/resolver.h"
#include "common/ptrec/capture.h"

/* If the mapping shows that the process has a JIT, appends the jitdump or perf map that goes with
 * it, and returns its attachment_kind. Otherwise returns 0. `already_read` is that process's mask
 * of kinds. */
unsigned local_jit_file_read(const struct sideband_record *mapping, const char *symfs,
			     unsigned already_read, struct buffer *contents);
