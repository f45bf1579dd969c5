/* The starts of a file's functions, as the linker lists them in .eh_frame_hdr. They survive
 * stripping. */
#pragma once

#include "common/elf/elf_file.h"
#include "common/util/cursor.h"

struct unwind_index {
	struct cursor entries;
	uint64_t base;
};

/* The index is empty if the file has none, or has one in a form that linkers do not write. */
struct unwind_index unwind_index_of(const struct elf_file *file);
/* Gives the next link-time address. False at the end. */
bool unwind_index_next(struct unwind_index *index, uint64_t *ret);
