/* Where an ELF file says that functions start: in its symbols, its unwind entries and its PLTs.
 * Each of these is searched by address, so that a lookup stays cheap in a large file. */
#pragma once

#include "common/elf/symbols.h"
#include "pt-decode/code/functions.h"
#include "pt-decode/code/unwind.h"

#define NO_START UINT64_MAX

/* Where several entries start at one address, the one with the lowest origin gives the size. */
enum start_origin {
	FROM_PLT,
	FROM_SIZED_SYMBOL,
	FROM_UNWIND,
	FROM_SYMBOL,
	FROM_LOCAL_LABEL, /* a local symbol with no type and no size */
	FROM_NOTHING
};

/* All the symbols, unwind entries and PLT entries that start at one address, merged. */
struct function_start {
	struct code_function function;
	enum start_origin origin;
	const char *name; /* of one of its symbols, or NULL */
};

struct function_starts {
	const struct elf_file *file;
	symbol_list symbols; /* their names have not been fetched */
	/* For each symbol, the highest end among it and the symbols before it. */
	ARRAY(uint64_t) reaches;
	struct unwind_table unwind;
	function_table stubs; /* the PLTs' entries, by address */
	bool is_go;
	/* The last searches' results, where the next searches begin. */
	size_t last_symbols, last_stubs;
};

int function_starts_init(struct error *err, struct function_starts *starts,
			 const struct elf_file *file);
void function_starts_deinit(struct function_starts *starts);

/* The starts on both sides of an address. */
struct start_neighbours {
	uint64_t at_or_before, after; /* or NO_START */
};

struct start_neighbours function_starts_around(struct function_starts *starts, uint64_t address);
struct function_start function_starts_at(struct function_starts *starts, uint64_t start);
/* If a symbol or entry starts before `address` and extends past it, returns an earlier address such
 * that everything between the two is covered too. Otherwise returns NO_START. */
uint64_t function_starts_covering(struct function_starts *starts, uint64_t address);
