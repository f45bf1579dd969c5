/* The unwind table that a compiler writes under -g -fno-asynchronous-unwind-tables. */
#pragma once

#include <elfutils/libdw.h>

#include "common/elf/elf_file.h"
#include "common/util/buffer.h"

/* libdw reads this table only through dwarf_begin, which would inflate all of a file's DWARF, and
 * rewrite its section headers. So it is given a small ELF file that has this section alone. */
struct debug_frame {
	struct buffer bytes; /* of that file */
	Elf *elf;
	Dwarf *dwarf;
	Dwarf_CFI *cfi; /* NULL if the file has no such table, or it is corrupt */
};

/* Fails only if memory runs out. Call debug_frame_deinit even then. */
int debug_frame_init(struct error *err, struct debug_frame *table, const struct elf_file *file);
void debug_frame_deinit(struct debug_frame *table);
