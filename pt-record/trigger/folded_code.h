/* Finds the functions that share a function's code because the linker or the compiler found them
 * identical (ICF). An alias shares it too, but is only another name for the same function. */
#pragma once

#include "pt-record/trigger/debug_info.h"
#include "pt-record/trigger/function_copies.h"
#include "pt-record/trigger/name_list.h"

int folded_code_find(struct error *err, struct debug_info *info, const char *name,
		     const struct function_copies *own, struct name_list *others);
