/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reports what hardware breakpoints would: that a trigger's address is reached, and its returns. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

void triggers_init(void);
void triggers_take_reply(const struct mapping_reply *reply);
void triggers_remove_range(Addr start, SizeT size);
Bool triggers_contain(Addr address);
/* In a Go program, sends the stack of a thread whose system call may wake another. One thread runs
 * many goroutines, and only its stack tells which of them is the waker. */
void triggers_send_waking_goroutine(ThreadId id);

/* Translated code calls these. The second stands in for trace_return while calls are timed. */
void trigger_reached(ULong instructions, Addr address);
void trigger_check_return(ULong instructions, Addr from, Addr to);
