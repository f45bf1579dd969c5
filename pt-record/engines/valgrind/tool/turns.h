/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Keeps the clocks of all traced threads in step, as a discrete-event simulation does.
 *
 * Each thread has a clock of its own, as if it had a CPU to itself, and publishes in its slot of
 * the clock table the earliest time at which it can next act: its clock while it runs, its deadline
 * while it waits. A thread that is ahead is held back until the others have caught up:
 *
 *   - while it computes, once it leads by a few microseconds (TURN_WITH_LEAD);
 *   - before a system call that another thread could notice, until it is the earliest of all
 *     (TURN_EXACT). So such calls happen in the order of their modelled times.
 *
 * The kernel still does the blocking and waking, and does not say in advance whether a call will
 * block. So a thread in a call that may block, or that may just have been woken, is "due" at that
 * time, until it returns or a thread that it holds back finds it asleep in /proc.
 *
 * Nothing here needs Valgrind's lock, and no lock is held across processes, so any may be killed.
 */
#pragma once

#include "pt-record/engines/valgrind/tool/slots.h"

enum turn_kind {
	TURN_WITH_LEAD,
	TURN_EXACT,
};

/* A thread of this process has started, or resumed after a wait. That makes the lead small
 * again. */
void turns_note_start(ULong time);

/* The time up to which the thread may compute. */
ULong turns_limit(const struct clock_slot *self);
Bool turns_is_due(const struct clock_slot *self, enum turn_kind kind);
/* True once it is the thread's turn. False when `patience` (ns) has run out or its bell was rung,
 * so that the caller can look for other reasons to go on. */
Bool turns_await(struct clock_slot *self, enum turn_kind kind, ULong patience);
/* Wakes the threads whose turn has come. Call it after a slot's time has gone up. */
void turns_pass(void);
/* Rings the thread's bell, which ends its turns_await. */
void turns_ring(struct clock_slot *slot);
/* Asks the kernel whether a waiting thread is asleep, and if so notes that it is not due. */
Bool turns_find_asleep(struct clock_slot *slot);

/* The earliest and the latest modelled time that it can be now, going by the other threads. They
 * bound the end of a wait that no traced thread ended. */
ULong turns_earliest_present(const struct clock_slot *self);
ULong turns_latest_present(const struct clock_slot *self, ULong real_now);
