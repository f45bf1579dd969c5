/* The function symbols of an ELF file, by link-time address. */
#pragma once

#include "common/elf/symbol.h"

/* Adds what .symtab, .dynsym and .gopclntab hold, and sorts the list again. */
int symbols_load(struct error *err, const struct elf_file *file, symbol_list *symbols);
/* Like symbols_load, but a name is valid only after elf_fetch_string. */
int symbols_load_without_names(struct error *err, const struct elf_file *file,
			       symbol_list *symbols);

/* Compilers name the pieces and copies of a function f by adding a suffix. Each of the next three
 * returns the length of the name before its kind of suffix, or 0 if the name has no such suffix. */

/* Blocks that were moved away, and that f jumps to: f.cold, f.cold.3, f.__part.1. */
size_t symbol_cold_parent_length(const char *name);
/* A piece with an entry of its own, which f's callers may call too: f.part.0, and BOLT's f.org.0.
 */
size_t symbol_outlined_parent_length(const char *name);
/* A copy of all of f, for some of its callers: f.constprop.0, f.isra.0. */
size_t symbol_clone_parent_length(const char *name);
