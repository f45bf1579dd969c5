/* Go's table of functions (pclntab), which stripping leaves in place. Go 1.16 and later. */
#pragma once

#include "common/elf/symbols.h"

/* Appends the table's functions, in address order. */
int go_table_load(struct error *err, const struct elf_file *file, symbol_list *symbols);
