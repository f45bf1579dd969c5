/* The versions of a function that a file defines or imports, as in f@V1 and f@@V2. */
#pragma once

#include "common/elf/elf_file.h"
#include "pt-record/trigger/function_name.h"

struct symbol_version {
	const char *name; /* owned by the file */
	uint64_t address; /* 0 if it is imported */
	bool is_default;
};

typedef ARRAY(struct symbol_version) version_list;

int symbol_versions_find(struct error *err, const struct elf_file *file,
			 struct function_name *function, version_list *versions);
