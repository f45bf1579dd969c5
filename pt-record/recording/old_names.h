/* What a perf map or a jitdump held before the recorder first read it. A JIT only appends, so after
 * weeks that can be gigabytes, nearly all of it about code that is gone. Only the last entry for
 * each address that is still executable is stored. Finding those entries is slow, so the writer
 * thread does it. */
#pragma once

#include "common/io/output.h"
#include "common/ptrec/capture.h"

/* Up to this size, a file is stored as it is. */
#define OLD_NAMES_SIZE (8 * MIB)

struct old_names;

/* For the first `size` bytes of the file. Leaves `fd` to the caller. */
int old_names_create(struct error *err, int fd, uint64_t size, uint32_t pid,
		     struct old_names **ret);
/* Writes the kept entries, in copies of `attachment`. The output ends as the file does, perhaps in
 * mid-entry. */
int old_names_write(struct error *err, struct old_names *names, struct capture_item attachment,
		    struct output *out);
void old_names_destroy(struct old_names *names);
