/* All the code in one file through which a call of the named function can begin. */
#pragma once

#include "common/elf/symbols.h"
#include "pt-record/system/program_files.h"
#include "pt-record/trigger/function_name.h"

struct function_copy {
	struct symbol symbol;
	enum copy_kind kind;
};

/* A zeroed one is empty. */
struct function_copies {
	ARRAY(struct function_copy) copies; /* one for each address, the most important first */
	bool is_indirect; /* the loader chooses code for it that is not among them */
	symbol_list symbols; /* of all the file's functions */
	struct elf_file *debug_file; /* or NULL; it owns the names that a stripped file lacks */
};

/* `version` is the symbol version that the program asks for, or NULL. */
int function_copies_find(struct error *err, const struct elf_file *file, const char *name,
			 const char *version, struct function_copies *ret);
bool function_copies_include(const struct function_copies *found, uint64_t address);
void function_copies_free(struct function_copies *found);

/* The version that the first file to import the function asks for, or NULL. The caller frees it. */
int function_bound_version(struct error *err, const struct program_files *files, const char *name,
			   char **ret);
