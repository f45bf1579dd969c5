/* Parses a target, and finds its sites in the program's files. */
#pragma once

#include "pt-record/trigger/target.h"

/* Reads the options, and looks for the places in the files that the program starts with. */
int target_create(struct error *err, const struct settings *settings,
		  const struct program_files *files, struct target **ret);
/* Adds the sites in this file, of `until` too, by file offset. Each place's most important site
 * comes first. */
int target_search(struct error *err, struct target *target, const struct elf_file *file,
		  uint64_t inode, site_list *sites);
