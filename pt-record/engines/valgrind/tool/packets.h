/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The PT encoder: writes the packets that a CPU would (Intel SDM, volume 3C, "Intel Processor
 * Trace"). Each thread has a trace of its own, and the functions here act on the selected one's. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

/* Gives a new thread, or the one thread of a forked child, a trace that has not begun. */
void trace_reset(ThreadId id);
/* Makes that thread the selected one (threads.h), after sending what the last one has written. */
void trace_select(ThreadId id);

/* Translated code calls these. `instructions` have run since its last call, and go on the clock. */
void trace_conditional(ULong instructions, Addr from, ULong taken);
void trace_direct_call(ULong instructions, Addr from, Addr return_address);
void trace_indirect_call(ULong instructions, Addr from, Addr to, Addr return_address);
void trace_indirect_jump(ULong instructions, Addr from, Addr to);
void trace_return(ULong instructions, Addr from, Addr to);

/* Writes an MNT packet. */
void trace_maintenance(ULong payload);
/* Pauses the trace, as a system call does. */
void trace_enter_kernel(void);
/* Pauses it before the instruction at `ip`, as a signal or a fault does. */
void trace_interrupt(Addr ip);
void trace_resume(Addr ip);
/* Writes a PSB+, which gives the decoder the exact time. That is `earliest_time` or later. */
void trace_synchronize(Addr ip, ULong earliest_time);
/* Ends an unfinished TNT, so that the next branch gets a time of its own. */
void trace_end_packet(void);
/* Sends the packets that have been written. Safe even before any thread is selected. */
void trace_send(void);
