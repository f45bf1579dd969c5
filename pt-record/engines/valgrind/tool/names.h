/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Tells pt-record the threads' names. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

/* Gives the main thread the program's name in place of Valgrind's, and reports the exec. */
void names_report_exec(void);
/* The new thread starts with the selected one's name. */
void names_inherit(ThreadId child);
/* Reports the selected thread's name if it has changed. Other threads can change it through /proc,
 * so this is called now and then, and not only after prctl. */
void names_check(void);
