/* --address-filter, as the ranges of files that the kernel takes. */
#pragma once

#include "common/util/buffer.h"
#include "pt-record/system/program_files.h"

/* The same ranges as two strings. The kernel's refers to files as /proc/self/fd/N, which suits
 * paths with spaces, deleted files and containers; it is valid until the program's files are
 * closed. */
struct address_filters {
	struct buffer for_kernel, for_recording;
	size_t count;
	bool is_attaching;
	bool has_skipped; /* a whole range could not be given to the kernel */
};

int address_filters_resolve(struct error *err, const struct settings *settings,
			    const struct program_files *files, struct address_filters *ret);
void address_filters_free(struct address_filters *filters);
