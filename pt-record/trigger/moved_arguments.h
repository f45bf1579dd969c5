/* Where the arguments of a function are at the entry of one of its copies. */
#pragma once

#include "pt-record/trigger/debug_info.h"
#include "pt-record/trigger/function_copies.h"
#include "pt-record/trigger/site.h"

/* On entry `site` has the arguments where the function itself takes them. Those that cannot be
 * found in the copy become unknown. Only a clone needs `info`. */
void moved_arguments_place(const struct debug_info *info, const struct function_copy *copy,
			   struct site *site);
