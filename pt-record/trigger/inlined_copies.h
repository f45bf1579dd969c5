/* Finds where the compiler has put a function's code in place of a call. */
#pragma once

#include "pt-record/trigger/debug_info.h"
#include "pt-record/trigger/function_copies.h"
#include "pt-record/trigger/name_list.h"

/* Adds to `callers` the functions that the named function is inlined in, other than its own
 * copies. */
int inlined_copies_find(struct error *err, const struct elf_file *file, struct debug_info *info,
			const char *name, const struct function_copies *own,
			struct name_list *callers);
