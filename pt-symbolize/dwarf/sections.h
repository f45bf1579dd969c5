/* Opens a file for libdw. Left to itself, libdw would inflate every debug section, needed or not,
 * fail on those that zstd compressed, and open whatever path .gnu_debugaltlink names. */
#pragma once

#include <elfutils/libdw.h>

#include "common/elf/elf_file.h"

struct dwarf_file {
	struct elf_file *file;
	ARRAY(void *) expanded_sections;
	Elf_Data *strings; /* .debug_str as libdw reads it, or NULL */
	Dwarf *dwarf; /* NULL if libdw cannot read the file; the user has been told */
};

/* Set `file`, which is taken over, and zero the rest. */
int dwarf_file_begin(struct error *err, struct dwarf_file *dwarf_file);
/* Fine when zeroed. */
void dwarf_file_deinit(struct dwarf_file *dwarf_file);
