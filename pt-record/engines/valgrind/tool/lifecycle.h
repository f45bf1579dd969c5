/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The starts and ends of threads and processes: clone, fork, exec, exit and fatal signals. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

/* Adds the main thread. */
void lifecycle_init(void);
/* Valgrind tells nothing of a fork that fails, so the parent's side is finished here. */
void lifecycle_after_syscall(SysRes result);
/* `traced` says whether the next program will run under this tool too. */
void lifecycle_before_exec(Bool traced);

/* The three steps of a process's end. Thread `id` exits, execs or gets a fatal signal: */
void lifecycle_process_ending(ThreadId id, Bool is_killed);
/* The core has told the other threads to exit, which those that await their turn must notice: */
void lifecycle_release_threads(void);
/* And if a signal was the cause, the core is about to die of it: */
void lifecycle_process_killed(Int signal);
