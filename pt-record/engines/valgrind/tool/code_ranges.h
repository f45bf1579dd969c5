/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which of the program's addresses hold code, or once did. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

/* Each is a bit, so that a set of them is their OR. */
enum range_state {
	NEVER_CODE = 1 << 0,
	FORMER_CODE = 1 << 1,
	CODE_IN_IMAGE = 1 << 2, /* pt-record has the file that it was mapped from */
	CODE_IN_MEMORY = 1 << 3, /* or in a file's pages that the program could write to */
};

void code_ranges_init(void);
/* The set of states that occur in the range. */
UInt code_ranges_states(Addr start, SizeT size);
/* Changes those parts of the range whose state is in the set `from_states`. */
void code_ranges_change(Addr start, SizeT size, UInt from_states, enum range_state to);
/* Whether the code there is in memory that the program could write to. */
Bool code_ranges_may_change(Addr address);
