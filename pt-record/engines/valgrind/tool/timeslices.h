/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Acts each time that a thread enters translated code or leaves it. A timeslice ends when a sample
 * is due or the thread has got too far ahead. The thread then waits for its turn. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

void timeslices_init(void);
/* Sets the end of the selected thread's timeslice. Call it when its limit may have changed. */
void timeslices_plan(void);
