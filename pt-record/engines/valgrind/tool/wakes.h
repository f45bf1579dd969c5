/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds out who woke whom. A thread is named as the waker only on three proofs:
 *
 *   1. Before its system call, it announces a wake to each thread that waits for the same key.
 *   2. After the call, the kernel does not have that thread asleep. Otherwise the wake is
 *      withdrawn.
 *   3. What the waiter's own call returns bears it out: that descriptor is ready, that child has
 *      exited, that signal has come.
 *
 * An io_uring's requests lie in memory that is not followed. So a wake to or from one is announced
 * whatever its key, and has only the second proof. It dates the end of the wait, and names nobody.
 */
#pragma once

#include "pt-record/engines/valgrind/tool/slots.h"
#include "pt-record/engines/valgrind/tool/syscalls.h"

/* How a system call that could block came to its end. */
struct outcome {
	Bool has_result; /* else it will be made again after a signal handler */
	Long result;
	Bool was_interrupted;
	Int signal; /* that interrupted it, if known */
	Bool was_due; /* the slot was due, so the last wake had not been withdrawn */
};

/* Publishes what the call waits for. */
void wakes_listen(struct clock_slot *slot, const struct syscall *call);
/* Returns whether any thread waits for what the call acts on. */
Bool wakes_announce(const struct clock_slot *self, const struct syscall *call, ULong time);
void wakes_confirm(const struct clock_slot *self, const struct syscall *call, ULong time,
		   Long result);
/* `cleared_word` is the futex on which the thread is joined, or 0. */
void wakes_announce_exit(const struct clock_slot *self, ULong time, Addr cleared_word,
			 Bool ends_process);
/* Whether the wake in the slot is what ended the call. */
Bool wakes_is_cause(const struct clock_slot *slot, const struct syscall *call,
		    const struct outcome *outcome);
