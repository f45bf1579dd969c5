/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Asking the real kernel. All but program_read may be called without Valgrind's lock. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_SECOND 1000000000ULL
#define TICKS_PER_US (NS_PER_US * MODEL_TICKS_PER_NS)

/* Returns -errno on failure. Arguments that are left out are 0. */
#define SYSTEM_CALL(number, ...) host_call(number, (const UWord[6]){ __VA_ARGS__ })

Long host_call(Long number, const UWord arguments[6]);
/* In nanoseconds; 0 if there is no such clock. */
ULong host_clock(Int clock);
/* The CPU time of a whole process. */
ULong host_process_time(UInt pid);
/* How long the calling thread has waited for a CPU so far. */
ULong host_run_delay(void);
/* The letter that ps would show, or 'X' if the thread is gone. */
HChar host_thread_state(UInt pid, UInt tid);
/* Reads a small file as a string, which is empty on failure. */
void host_read_text(const HChar *path, HChar *text, SizeT size);

/* False if the program has no such memory. */
Bool program_read(Addr address, void *ret, SizeT size);

static inline ULong later(ULong a, ULong b)
{
	return a > b ? a : b;
}

static inline ULong earlier(ULong a, ULong b)
{
	return a < b ? a : b;
}
