/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The timeouts of system calls, as deadlines in modelled time. */
#pragma once

#include "pt-record/engines/valgrind/tool/syscall_state.h"

/* Each sets the call's deadline, or marks it NEVER_BLOCKS if its timeout is zero or has passed. */
void timeout_set(struct syscall *call, ULong now);
void timeout_set_absolute(struct syscall *call, Int clock, ULong now,
			  const struct clock_reading *reading);
Bool syscall_has_timed_out(const struct syscall *call, Long result);
/* Makes a call that has timed out once more, without waiting. Needs no lock. */
Long syscall_try_again(const struct syscall *call, Long result);
/* Notes what clock_gettime or gettimeofday has returned. */
void syscall_note_reading(const struct syscall *call, ULong now, struct clock_reading *reading);
