/* Finds on this host the files that a capture names but does not hold. */
#pragma once

#include <limits.h>

#include "common/ptrec/capture.h"

/* The places, numbered from 0, where perf's build-id cache may keep an object's `leaf`: "elf",
 * "debug" or "vdso". False past the last. */
bool perf_cache_path(const struct build_id *build_id, const char *leaf, unsigned number,
		     char path[PATH_MAX]);

/* Tries `symfs` (may be NULL), the path itself, perf's build-id cache and, for "[vdso]", this
 * process's own. With a build id, only a file that has it will do. The error says what was found
 * instead. */
int local_image_open(struct error *err, const char *path, const struct build_id *build_id,
		     const char *symfs, struct elf_file **ret);

/* If the mapping shows that a JIT is at work, appends the jitdump or perf map that goes with it and
 * returns its attachment_kind; else 0. `already_read` is a mask, by kind, for that process. */
unsigned local_jit_file_read(const struct sideband_record *mapping, const char *symfs,
			     unsigned already_read, struct buffer *contents);
