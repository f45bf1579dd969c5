/* Decides whether a symbol with neither a type nor a size is a label inside an assembly function,
 * or a local function of its own. */
#pragma once

#include "common/elf/elf_file.h"
#include "common/util/hash.h"

/* A stretch of code with such labels. Set `file`, `start` and `end`, and zero the rest. */
struct label_run {
	const struct elf_file *file;
	uint64_t start, end;

	bool is_swept;
	struct map reached; /* the addresses that the run's code jumps to or falls through to */
};

void label_run_deinit(struct label_run *run);

/* Returns 1 if the label belongs to the function before it, which has the symbol `function_name`; 0
 * if it starts a function; or -1. */
int label_is_inside_function(struct error *err, struct label_run *run, const char *function_name,
			     const char *label, uint64_t address);
