/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Hooks into each step of the program's system calls, and passes it on to waits.h.
 *
 * Valgrind's core makes a call in one of two ways. If it thinks that the call may block, it lets
 * other threads run and signals in. Otherwise it keeps its lock. It is wrong about some calls, such
 * as io_uring_enter and F_OFD_SETLKW, so a wait is timed in both ways. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

void kernel_calls_init(void);
