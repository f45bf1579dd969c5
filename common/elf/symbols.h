/* The function symbols of an ELF file, by link-time address. */
#pragma once

#include "common/elf/elf_file.h"

struct symbol {
	uint64_t start;
	uint64_t size; /* 0 if the file does not say */
	const char *name; /* mangled; owned by the ELF file */
	uint8_t binding, type; /* STB_*, STT_* */
	bool exported; /* from .dynsym */
};

/* Sorted by start; aliases stand side by side. */
typedef ARRAY(struct symbol) symbol_list;

/* Adds what .symtab, .dynsym and .gopclntab hold, and sorts the list again. */
int symbols_load(struct error *err, const struct elf_file *file, symbol_list *symbols);

/* The length of the parent's name if `name` is that of a cold part (f.cold, f.cold.3), else 0. */
size_t symbol_cold_parent_length(const char *name);
