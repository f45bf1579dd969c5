/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The modelled time that a thread spends in the kernel.
 *
 *   A call that does not wait     a fixed time, and a little for each byte that it moves
 *   A wait for a traced thread    until that thread's clock at the call that ended it
 *   A timeout or a sleep          as long as was asked for
 *   A wait for anything else      its real time, less the time spent waiting for a CPU
 *
 * All but the three marked functions act on the selected thread, under Valgrind's lock. */
#pragma once

#include "pt-record/engines/valgrind/tool/wakes.h"

#define KERNEL_ENTRY_TICKS (100ULL * MODEL_TICKS_PER_NS)

struct kernel_reading {
	ULong real_time, run_delay;
	ULong waits, switches, blocks_read; /* counts, from getrusage */
};

/* A thread's state, for this module alone but for the first three. */
struct waiter {
	ThreadId id;
	struct clock_slot *slot;
	ULong next_sample; /* on its clock, which a wait moves on */

	struct syscall call;
	struct clock_reading last_reading;
	ULong wake_time; /* that the call has announced, or 0 */
	Bool is_in_wait, has_left, has_returned, was_overdue, has_told_recorder, keeps_lock;
	struct outcome outcome;
	struct kernel_reading entered, left;
};

/* Holds the thread back until it is its turn. Other threads run meanwhile. */
void waits_take_turn(struct waiter *waiter, enum turn_kind kind);
/* A child of vfork holds its parent up, so it cannot wait for it. */
void waits_set_vforked(Bool is_vforked);

void waits_before_syscall(struct waiter *waiter, UInt number, const UWord *arguments);
/* Valgrind is about to give up its lock for the call. */
void waits_begin(struct waiter *waiter);
/* Valgrind is about to make the call, and keeps its lock. waits_leave_kernel follows. */
void waits_begin_with_lock(struct waiter *waiter);
/* Without the lock: just before the call, just after it unless a signal came, and in any case. */
void waits_enter_kernel(struct waiter *waiter);
Long waits_return(struct waiter *waiter, Long result, const vki_sigset_t *blocked_signals);
void waits_leave_kernel(struct waiter *waiter);
void waits_after_syscall(struct waiter *waiter, Long result);
/* For a call that a signal has cut short, if there is one. `signal` is 0 if it is not known. */
void waits_interrupt(struct waiter *waiter, Int signal);
/* The thread ends with its process, at `time`. */
void waits_abandon(struct waiter *waiter, ULong time);
