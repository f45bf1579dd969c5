/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All that is known of the system call that a thread is in. syscalls.h and timeouts.h fill it in.
 */
#pragma once

#include "pt-record/engines/valgrind/tool/syscall_traits.h"

enum {
	SELECT_SETS = 3,
	SELECT_SET_SIZE = 128, /* bytes; descriptors beyond them are not followed */
};

enum blocking {
	MAY_BLOCK, /* as far as is known */
	NEVER_BLOCKS,
	SELDOM_BLOCKS, /* it works on a file, or on a descriptor that is ready */
	SURE_TO_BLOCK,
};

enum awaited {
	AWAITS_UNKNOWN,
	AWAITS_TIME,
	AWAITS_FUTEX,
	AWAITS_KEY,
	AWAITS_DESCRIPTORS,
	AWAITS_CHILD,
	AWAITS_SIGNAL,
	AWAITS_DISK,
	AWAITS_RING, /* the completions of an io_uring */
};

/* The last time that a thread learned what a clock said, to convert its absolute deadlines. */
struct clock_reading {
	Int clock;
	ULong value, modelled_time;
};

struct syscall {
	UInt number;
	struct syscall_traits traits;
	UWord arguments[6];
	Bool is_shared; /* another thread could notice it, so it waits for its exact turn */
	Bool moves_bytes; /* its result is their number */

	enum blocking blocking;
	enum awaited awaits;
	ULong key; /* for AWAITS_FUTEX and AWAITS_KEY */
	UInt events; /* POLLIN or POLLOUT, if it waits on its first argument alone */
	ULong deadline; /* in ticks, or NEVER */
	struct clock_reading absolute_deadline; /* its value is 0 if the timeout was relative */

	ULong wakes[2]; /* keys, or 0 */
	UInt signal; /* that it sends */
	ULong requeues_to; /* a futex's key */

	UChar select_sets[SELECT_SETS][SELECT_SET_SIZE]; /* which the kernel overwrites */
};

/* Whether it may take another thread, or a signal, to end the call. */
static inline Bool syscall_may_wait_for_others(const struct syscall *call)
{
	return call->awaits != AWAITS_UNKNOWN &&
	       (call->blocking == MAY_BLOCK || call->blocking == SURE_TO_BLOCK);
}

static inline SizeT syscall_select_size(const struct syscall *call)
{
	SizeT size = ((SizeT)(UInt)call->arguments[0] + 7) / 8;

	return size < SELECT_SET_SIZE ? size : SELECT_SET_SIZE;
}
