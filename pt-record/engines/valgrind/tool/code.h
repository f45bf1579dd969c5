/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Tells pt-record what code is where: mappings, as the kernel would, and the bytes of code that no
 * file holds. Its replies say where the triggers are. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

void code_init(void);
/* Sends the bytes of a block that is being translated, if pt-record cannot read them from a file.
 */
void code_will_run(Addr start, SizeT size);
void code_after_fork(void);
