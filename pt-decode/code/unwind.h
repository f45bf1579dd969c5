/* What the unwind tables say of a file's functions. They outlast stripping. */
#pragma once

#include "common/elf/elf_file.h"

struct unwind_entry {
	uint64_t start, size;
	uint64_t exception_table; /* a link address, or 0 */
	bool starts_in_frame; /* entered with a frame already built, as only a cold part is */
};

typedef ARRAY(struct unwind_entry) unwind_list;

/* In the order of .eh_frame. */
int unwind_load(struct error *err, const struct elf_file *file, unwind_list *entries);

/* The link address where an exception lands that passes through the call at `call`, or 0. */
uint64_t unwind_landing_pad(const struct elf_file *file, uint64_t function_start,
			    uint64_t exception_table, uint64_t call);
