/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows threads into signal handlers and out of them.
 *
 * It tells pt-record when a thread enters the handler of a fault, and when it leaves it. A crash
 * handler is never left, while Go, the JVM and garbage collectors leave theirs all the time. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

void signals_init(void);
/* For a new thread, or the one thread of a forked child. */
void signals_reset(ThreadId id);
/* The selected thread's stack pointer has jumped, as it does at a longjmp out of a handler. */
void signals_note_stack_pointer(Addr stack_pointer);
