/* Looks for an object's symbols or DWARF, on disk and on debuginfod servers. */
#pragma once

#include "common/cli/options.h"
#include "common/elf/resolver.h"
#include "common/util/hash.h"

/* Set `symfs` and `debug_folders`, which the caller still owns, and zero the rest. */
struct search {
	const char *symfs;
	string_list debug_folders;
	struct intern refused_paths; /* so that each is reported once */
};

void search_deinit(struct search *search);

struct resolver search_resolver(struct search *search);

/* NULL if there is no such file. */
struct elf_file *search_disk(struct search *search, const struct wanted_file *wanted);
struct elf_file *search_servers(struct search *search, const struct wanted_file *wanted);
