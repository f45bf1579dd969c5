/* A file that is truncated while it is mapped raises SIGBUS at the next read of a lost page. */
#pragma once

#include "common/util/cursor.h"

/* From now on such a read ends the program with status 1, and a message that names the file. This
 * covers what libraries map too. */
void truncation_is_fatal(const char *tool_name);
/* From now on such a read gives zeros. */
void truncation_gives_zeros(void);
/* Whether everything read from the mapping so far came from the file, and was not replaced by
 * zeros. */
bool truncation_has_spared(struct span mapping);
/* Call this before the mapping is unmapped. */
void truncation_forget(struct span mapping);
