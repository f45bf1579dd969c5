/* A function of an ELF file, as one of its tables names it. */
#pragma once

#include "common/elf/elf_file.h"

struct symbol {
	uint64_t start;
	uint64_t size; /* 0 if the file does not say */
	const char *name; /* mangled; owned by the ELF file */
	const char *file; /* the source file of a local symbol, as the table names it; or NULL */
	uint8_t binding, type; /* STB_*, STT_* */
	bool exported; /* from .dynsym */
};

/* Sorted by start, so aliases are adjacent. */
typedef ARRAY(struct symbol) symbol_list;
