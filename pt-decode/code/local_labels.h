/* Tells a label inside a function of assembly code from a local function, where the symbol table
 * gives neither a type or a size. */
#pragma once

#include "common/elf/elf_file.h"
#include "common/util/hash.h"

/* A stretch of code with such labels. Set the first three, and zero the rest. */
struct label_run {
	const struct elf_file *file;
	uint64_t start, end;

	bool is_swept;
	struct map reached; /* the addresses that a jump in the run leads to, or that code falls
			       into */
};

void label_run_deinit(struct label_run *run);

/* Returns 1 if the label belongs to the function before it, which has the symbol `function_name`; 0
 * if it starts a function; or -1. */
int label_is_inside_function(struct error *err, struct label_run *run, const char *function_name,
			     const char *label, uint64_t address);
