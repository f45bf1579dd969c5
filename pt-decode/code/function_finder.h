/* Finds the function at an address of an ELF file, when that address is first seen.
 *
 * Symbols and unwind entries may nest and overlap, so a function's bounds can depend on its
 * neighbours. The file is therefore divided into regions, at each function start that no earlier
 * function extends past. A region is nearly always one function and the padding after it. Its table
 * is built on first use and never changes, so the results do not depend on the order of the
 * lookups. */
#pragma once

#include "pt-decode/code/functions.h"

struct function_finder;

/* The file must outlive the finder. */
int function_finder_create(struct error *err, const struct elf_file *file,
			   struct function_finder **ret);
void function_finder_destroy(struct function_finder *finder);
DEFINE_CLEANUP(struct function_finder *, function_finder_destroy)

/* Safe from any thread. The result lives as long as the finder. If memory runs out, the result is
 * an unbounded function, and function_finder_check fails from then on. */
const struct code_function *function_finder_find(struct function_finder *finder, uint64_t address);
int function_finder_check(struct error *err, const struct function_finder *finder);

/* The slow reference, for tests: fills an empty table with all the file's functions, treating the
 * file as one region. */
int function_finder_list(struct error *err, struct function_finder *finder, function_table *table);
