/* Finds the functions that a user means by a name. */
#pragma once

#include "common/elf/symbols.h"
#include "pt-record/system/program_files.h"

/* Adds the start and the size of each whole copy of the function, the most important first. */
int symbols_matching(struct error *err, const struct elf_file *file, const char *name,
		     symbol_list *matches);
/* Appends "; did you mean..." with the closest names in the files. Returns -1. */
int symbols_suggest(struct error *err, const struct program_files *files, const char *name);
/* Lets the user choose a function with fzf. The caller frees the symbol. */
int symbols_pick(struct error *err, const struct program_files *files, char **ret);
