/* Reads the code around the trigger's sites, for what watching them takes. */
#pragma once

#include "pt-record/trigger/target.h"

/* Completes the sites that target_search gave for the file. Where calls are timed, it adds those at
 * which they end, in this file or by a routine of it. */
int site_plan(struct error *err, const struct target *target, const struct elf_file *file,
	      site_list *sites);
/* Whether the file could make a copy of its program's code executable, as those do that move their
 * text to huge pages when they start. */
bool file_may_copy_code(const struct elf_file *file);
