/* Recognises a program's own code in a copy of its memory. Huge-page loaders move the text to
 * anonymous memory at the same address, and hot patches change it in place. Either way the recorder
 * copies the pages as it does a JIT's, but their names and unwind tables are the ELF file's. */
#pragma once

#include "pt-decode/code/space.h"

/* Whether `copy` holds the code that `file`, a mapping of an ELF file, has or once had at that
 * address. The file's mapping is extended as far as needed. `is_in_place` says that nothing has
 * replaced that mapping there. Returns 1 if so, 0 if not, or -1. */
int moved_code_matches(struct error *err, const struct mapping *copy, const struct mapping *file,
		       bool is_in_place, bool *is_patched);
