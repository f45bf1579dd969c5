/* Finds the code of a source line in a file's DWARF line tables. */
#pragma once

#include "pt-record/trigger/target.h"

/* Adds a link-time address for each copy of the line: the first in each function and in each
 * inlined call. `path` may leave out leading folders. A line with no code stands for the next one
 * that has some, as in a debugger. */
int source_line_addresses(struct error *err, const struct elf_file *file, const char *path,
			  uint64_t line, offset_list *addresses);
