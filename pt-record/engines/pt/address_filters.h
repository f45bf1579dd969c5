/* --address-filter, as the ranges of files that the kernel takes. */
#pragma once

#include "common/util/buffer.h"
#include "pt-record/system/program_files.h"

/* Both hold the same ranges. The kernel's names files by descriptor, so it holds while `files` does
 * and suits paths with spaces, deleted files and containers. */
struct address_filters {
	struct buffer for_kernel, for_recording;
	size_t count;
};

int address_filters_resolve(struct error *err, const string_list *names,
			    const struct program_files *files, struct address_filters *ret);
void address_filters_free(struct address_filters *filters);
