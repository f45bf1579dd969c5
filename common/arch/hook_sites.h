/* The bytes that compilers leave, at the entries and exits of functions, for the instrument engine.
 */
#pragma once

#include "common/util/cursor.h"

/* As gcc-sites.s writes them. */
#define GCC_ENTRY_SITE "\xa9\xa6\xe1\xd6\x9b"
#define GCC_EXIT_SITE "\xa9\xa7\xe1\xd6\x9b"

#define LONGEST_HOOKED_ENTRY 9

/* Takes a function's first bytes. `ret` is the offset of its entry's site. */
bool starts_with_hook_site(struct span code, size_t *ret);
/* Whether the code is a jump. `ret` is the target's distance from its start, or 0 if it is
 * indirect. */
bool starts_with_jump(struct span code, int64_t *ret);
