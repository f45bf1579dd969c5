/* Reads the code around the trigger's sites, to plan how they and their calls' ends are watched. */
#pragma once

#include "pt-record/trigger/target.h"

/* Completes the sites that target_search found in the file. Where calls are timed, it adds the
 * sites at which calls end: their returns, and this file's longjmp and unwinder. */
int site_plan(struct error *err, const struct target *target, const struct elf_file *file,
	      site_list *sites);
/* Whether the file could make a copy of its program's code executable, as those do that move their
 * text to huge pages when they start. */
bool file_may_copy_code(const struct elf_file *file);
