/* Tells the user where watching a function's entries is not the same as watching its calls. */
#pragma once

#include "pt-record/trigger/debug_info.h"
#include "pt-record/trigger/function_copies.h"
#include "pt-record/trigger/site.h"

/* Which warnings were given for one function, so that none is repeated. Zero it to start. */
struct caveats {
	bool of_inlining, of_large_dwarf, of_folding, of_arguments;
};

/* Warns of calls that will be missed (inlining), or wrongly counted (code folding). */
int caveats_tell_of_code(struct error *err, struct caveats *told, const char *name,
			 const struct elf_file *file, struct debug_info *info,
			 const struct function_copies *own);
/* `shown` has a bit for each argument that is asked for, and `site` is that of the copy. */
void caveats_tell_of_arguments(struct caveats *told, const char *name,
			       const struct function_copy *copy, const struct site *site,
			       unsigned shown);
