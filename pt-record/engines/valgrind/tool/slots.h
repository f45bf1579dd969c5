/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The clock table (clock_table.h), which has a slot for each thread of each traced process. Only
 * this module changes a slot's state:
 *
 *   FREE -> NEW -> RUNNING                  slots_add
 *   RUNNING -> WAITING                      slot_begin_wait
 *   WAITING -> OVERDUE                      slot_become_overdue
 *   WAITING or OVERDUE -> RUNNING           slot_end_wait
 *   RUNNING -> EXITING                      slot_begin_exit
 *   any -> FREE                             slot_remove, slot_remove_dead
 *
 * Other processes read a slot at any moment and without a lock, so the order of writes matters. */
#pragma once

#include "pt-record/engines/valgrind/tool/clock_table.h"
#include "pt-record/engines/valgrind/tool/host.h"

extern struct clock_table *clock_table;

/* NOLINTBEGIN(bugprone-macro-parentheses): `slot` is a name being declared */
#define EACH_SLOT(slot)                                                                       \
	for (struct clock_slot *slot = clock_table->slots, *end_ = slot + clock_table->count; \
	     slot < end_; slot++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Maps the table. Returns True if it had to make it, as the first traced process does. */
Bool slots_init(void);
/* The file that holds the table. */
Int slots_descriptor(void);
/* A slot for a thread that is about to be made. It has its creator's ids until it sets its own. */
struct clock_slot *slots_add(UInt pid, UInt tid, ULong time);
/* Frees the slots that the process had before an exec, except `kept`. */
void slots_remove_process(UInt pid, const struct clock_slot *kept);

/* Tells the others that the thread has run up to `time`. */
void slot_publish(struct clock_slot *slot, ULong time);
/* `due` and `deadline` are as `due` and `time` in struct clock_slot. */
void slot_begin_wait(struct clock_slot *slot, ULong now, ULong due, ULong deadline);
void slot_become_overdue(struct clock_slot *slot);
/* `earliest_end` must be no later than the wait will turn out to have ended. */
void slot_end_wait(struct clock_slot *slot, ULong earliest_end);
void slot_begin_exit(struct clock_slot *slot);
void slot_remove(struct clock_slot *slot);
/* Frees another thread's slot, once that thread is gone. False if the slot is no longer in
 * `seen_state`: a new thread may have it by then. */
Bool slot_remove_dead(struct clock_slot *slot, UInt seen_state);
