/* The text of /proc/kallsyms: ADDRESS TYPE NAME [MODULE]. */
#pragma once

#include "common/util/cursor.h"

struct kallsyms_entry {
	uint64_t address; /* 0 if the reader of the file was not allowed to know */
	char type; /* as nm prints it */
	struct span name, module; /* `module` has no brackets, and is empty for the kernel itself */
};

/* Returns false at the end of `text`. An unfinished line stays in `text`. Malformed lines are
 * skipped. */
bool kallsyms_next(struct cursor *text, struct kallsyms_entry *ret);
