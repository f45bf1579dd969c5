/* Where functions begin and end in a piece of code. */
#pragma once

#include "common/elf/elf_file.h"

struct code_function {
	uint64_t start, size; /* link addresses */
	uint64_t exception_table;
	const char *symbol; /* the name, if it does not come from an ELF file */
	const char *elf_symbol; /* the name, if it does; NULL in Go programs */
	uint32_t unwind_id, next_unwind_id; /* as in its unwind entry; 0 if it has none */
	uint32_t flags; /* enum function_flags */
	uint32_t has_symbol : 1, is_local : 1, zero : 30;
};

/* Sorted by address. After functions_close it covers every address, with FUNCTION_UNBOUNDED entries
 * between the real functions. */
typedef ARRAY(struct code_function) function_table;

/* Call this in order of address. If the new function begins inside the last one, that one is cut
 * short. */
int functions_add(struct error *err, function_table *table, struct code_function function);
/* Covers the addresses from the table's end up to `address` with an unbounded function. */
int functions_fill_up_to(struct error *err, function_table *table, uint64_t address);
int functions_close(struct error *err, function_table *table);
uint64_t functions_end(const function_table *table);

const struct code_function *functions_find(const function_table *table, uint64_t address);

/* The flags that a function's symbol alone gives it. */
uint32_t function_flags_of_symbol(const char *symbol);
