/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a system call of the program waits for, for how long at most, and whom it can wake. */
#pragma once

#include "pt-record/engines/valgrind/tool/descriptors.h"
#include "pt-record/engines/valgrind/tool/syscall_state.h"

/* Fills in what needs no look at the state of other threads: `is_shared`, above all. */
void syscall_classify(struct syscall *call, UInt number, const UWord *arguments);
/* Fills in the rest, once it is the thread's turn. `now` is its clock. */
void syscall_prepare(struct syscall *call, ULong now, const struct clock_reading *reading);
/* Visits the descriptors that the call waits on. */
Bool syscall_visit_watched(const struct syscall *call, watch_visitor *visit, void *context);
/* Visits those that it has found ready. */
Bool syscall_visit_ready(const struct syscall *call, Long result, watch_visitor *visit,
			 void *context);
ULong futex_key(Addr address, Bool is_private);
