/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the tool needs of Valgrind's core beyond the public tool interface. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

/* Whether the core has told the thread to exit, as it does when the process is ending. */
extern Bool VG_(is_exiting)(ThreadId id);
/* Moves a descriptor out of the program's reach, and marks it close-on-exec. */
extern Int VG_(safe_fd)(Int fd);

/* Give up the big lock so that other threads run, and take it again. */
void core_unlock(ThreadId id);
void core_lock(ThreadId id);

/* Makes translated code return to Valgrind's scheduler soon. That is the one place where a thread
 * that only computes can safely be held back. */
void core_end_timeslice(ThreadId id);
Bool core_timeslice_has_ended(ThreadId id);
