/* Go's table of functions (pclntab), which stripping leaves in place. Go 1.16 and later. */
#pragma once

#include "common/elf/symbol.h"

/* Appends the table's functions, in address order. */
int go_table_load(struct error *err, const struct elf_file *file, symbol_list *symbols);

/* The table of a file; `bytes` is empty if it has none. */
struct go_table {
	struct span bytes;
	uint64_t base; /* the address that the table's addresses are relative to */
};

struct go_table go_table_find(const struct elf_file *file);

struct go_frame {
	const char *function;
	uint32_t size; /* from the stack pointer up to the return address */
	bool switches_stacks; /* the function sets the stack pointer, so `size` may not hold */
};

/* False if the link address is not in Go code, or the table is damaged there. */
bool go_table_frame(const struct go_table *table, uint64_t address, struct go_frame *ret);
