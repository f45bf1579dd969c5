/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a system call of the program waits for, for how long at most, and whom it can wake. */
#pragma once

#include "pt-record/engines/valgrind/tool/descriptors.h"
#include "pt-record/engines/valgrind/tool/syscall_traits.h"

enum {
	SELECT_SETS = 3,
	SELECT_SET_SIZE = 128, /* bytes; descriptors beyond them are not followed */
};

enum blocking {
	MAY_BLOCK, /* for all that is known */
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

/* ---- timeouts.c */

/* Each sets the deadline, or notes that the call will not wait at all. */
void timeout_set(struct syscall *call, ULong now);
void timeout_set_absolute(struct syscall *call, Int clock, ULong now,
			  const struct clock_reading *reading);
Bool syscall_has_timed_out(const struct syscall *call, Long result);
/* Makes a call that has timed out once more, without waiting. Needs no lock. */
Long syscall_try_again(const struct syscall *call, Long result);
/* Notes what clock_gettime or gettimeofday has returned. */
void syscall_note_reading(const struct syscall *call, ULong now, struct clock_reading *reading);
