/* Opens a file for libdw. By default, libdw would inflate every debug section, needed or not, fail
 * on those that zstd compressed, and open whatever path .gnu_debugaltlink names. */
#pragma once

#include <elfutils/libdw.h>

#include "common/elf/elf_file.h"

struct dwarf_file {
	struct elf_file *file;
	ARRAY(void *) expanded_sections;
	Elf_Scn *strings; /* .debug_str, or NULL */
	Dwarf *dwarf; /* NULL if libdw cannot read the file; the user has been told */
};

/* Set `file` and zero the rest. The struct takes ownership of the file. */
int dwarf_file_begin(struct error *err, struct dwarf_file *dwarf_file);
/* Safe on a zeroed struct. */
void dwarf_file_deinit(struct dwarf_file *dwarf_file);

/* The bytes that libdw reads for a section. `section` may be NULL. */
struct span dwarf_section_bytes(Elf_Scn *section);
/* Makes libdw read `bytes` in place of the section's. The caller still owns them. */
void dwarf_section_replace(Elf_Scn *section, struct span bytes);
