/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows each thread through its system calls, and gives them their modelled time:
 *
 *   A call that does not wait     a fixed time, and a little for each byte that it moves
 *   A wait for a traced thread    until that thread's clock at the call that ended it
 *   A timeout or a sleep          as long as was asked for
 *   A wait for the outside        its real time, less the time spent waiting for a CPU
 *
 * "The outside" is whatever is not traced: a disk, the network, another program.
 *
 * The steps of a call are declared below in their order. Unless it says otherwise, a function needs
 * Valgrind's lock, and `id` must be the selected thread. */
#pragma once

#include "pt-record/engines/valgrind/tool/syscall_state.h"
#include "pt-record/engines/valgrind/tool/threads.h"
#include "pt-record/engines/valgrind/tool/turns.h"

#define KERNEL_ENTRY_TICKS (100ULL * MODEL_TICKS_PER_NS)

void waits_add_thread(const struct thread *thread);
/* The parent of a vfork is suspended, so the child must never be held back for it. */
void waits_set_vforked(Bool is_vforked);
/* Holds the thread back until it is its turn. Other threads run meanwhile. */
void waits_take_turn(ThreadId id, enum turn_kind kind);

/* The call that the thread is in, or made last. Needs no lock. */
const struct syscall *waits_call(ThreadId id);
Bool waits_is_waiting(ThreadId id);

void waits_before_syscall(ThreadId id, UInt number, const UWord *arguments);
/* Valgrind is about to give up its lock for the call. */
void waits_begin(ThreadId id);
/* Just before the call. Needs no lock. */
void waits_enter_kernel(ThreadId id);
/* In place of the last two, if Valgrind keeps its lock during the call. */
void waits_begin_with_lock(ThreadId id);
/* Just after a call without the lock, unless a signal cut it short. Gives the result for the
 * program. Needs no lock. */
Long waits_return(ThreadId id, Long result, const vki_sigset_t *blocked_signals);
/* After the call, however it ended. Needs no lock, and takes any thread at any time. */
void waits_leave_kernel(ThreadId id);
void waits_after_syscall(ThreadId id, Long result);

/* Ends the wait, if there is one, that a signal has cut short. `signal` is 0 if it is not known. */
void waits_interrupt(ThreadId id, Int signal);
/* Ends it at `time`, because the thread's process does. */
void waits_abandon(ThreadId id, ULong time);
