/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/turns.h"

#include <asm/errno.h>
#include <linux/futex.h>
#include <stdatomic.h>

/* How far a thread may compute ahead of another. Each change of turn costs tens of microseconds of
 * real time, so a longer lead is faster. Within a process the lead starts small after a wake-up,
 * when threads are most likely to share data, and grows while they only compute. */
#define SMALLEST_LEAD (2 * TICKS_PER_US)
#define LARGEST_LEAD (25 * TICKS_PER_US)
#define LEAD_OVER_OTHER_PROCESS (100 * TICKS_PER_US) /* lets processes run side by side */

/* Real times, in nanoseconds. */
#define FIRST_POLL (50 * NS_PER_US)
#define CHECK_INTERVAL (20 * NS_PER_MS) /* for the earliest of the threads that are held back */
#define IDLE_INTERVAL (250 * NS_PER_MS) /* for the others */
#define HANG_LIMIT (2 * NS_PER_SECOND)

/* The threads that are too far behind for this one to go on. */
struct obstacle {
	struct clock_slot *slot; /* the earliest of them, or NULL if there is none */
	ULong turn_at; /* how far they must get */
	Bool will_ring; /* one of them rings the bell when it has moved on */
	Bool is_queue; /* one of them is itself held back */
};

static _Atomic ULong last_start;

void turns_note_start(ULong time)
{
	last_start = time;
}

/* ---- Who holds whom back */

/* Whether the thread may be asleep or gone without having said so. Only /proc can tell. */
static Bool is_in_doubt(const struct clock_slot *slot)
{
	UInt state = slot->state;

	return state == SLOT_EXITING ||
	       (state == SLOT_WAITING && !slot->is_sure && slot->due != NEVER);
}

static ULong lead_over(const struct clock_slot *self, const struct clock_slot *other, ULong time)
{
	if (slot_waits(other->state))
		return other->due == NEVER ? 0 : SMALLEST_LEAD;
	/* Until the thread is really gone, those that its exit wakes still look asleep in /proc. */
	if (other->state == SLOT_EXITING)
		return 0;
	if (other->pid != self->pid)
		return LEAD_OVER_OTHER_PROCESS;
	return earlier(later(time - earlier(time, last_start), SMALLEST_LEAD), LARGEST_LEAD);
}

ULong turns_limit(const struct clock_slot *self)
{
	ULong limit = NEVER;

	EACH_SLOT(slot) {
		ULong time = slot_next_time(slot);

		if (slot != self && time < limit)
			limit = earlier(limit, time + lead_over(self, slot, time));
	}
	return limit;
}

static struct obstacle find_obstacle(const struct clock_slot *self, enum turn_kind kind)
{
	ULong own_time = slot_next_time(self), earliest = NEVER;
	struct obstacle obstacle = { .turn_at = own_time };

	if (clock_table->has_ended || own_time == NEVER)
		return obstacle;
	EACH_SLOT(slot) {
		ULong time = slot_next_time(slot);

		if (slot == self || time >= own_time ||
		    (kind == TURN_WITH_LEAD && time + lead_over(self, slot, time) >= own_time))
			continue;
		obstacle.will_ring |= !is_in_doubt(slot);
		obstacle.is_queue |= slot->turn_at != NEVER;
		if (time < earliest) {
			earliest = time;
			obstacle.slot = slot;
		}
	}
	if (obstacle.slot && kind == TURN_WITH_LEAD && obstacle.slot->state == SLOT_RUNNING &&
	    obstacle.slot->pid != self->pid)
		obstacle.turn_at -= LEAD_OVER_OTHER_PROCESS / 2;
	return obstacle;
}

/* A wait for something untraced lasts its real time. So while another thread is in such a wait,
 * this one must not let modelled time leap ahead of real time, as a sleep would. Returns the
 * nanoseconds of real time that have yet to pass. */
static ULong time_owed_to_outside(const struct clock_slot *self)
{
	ULong own_time = slot_next_time(self), real_due = 0;

	if (clock_table->has_ended || own_time <= clock_table->reached + LARGEST_LEAD ||
	    own_time == NEVER)
		return 0;
	EACH_SLOT(slot)
		if (slot != self && slot_waits(slot->state) && slot->hears_outside &&
		    slot->since < own_time)
			real_due = later(real_due, slot->real_since + (own_time - slot->since) /
									      MODEL_TICKS_PER_NS);
	return real_due ? real_due - earlier(real_due, host_clock(VKI_CLOCK_MONOTONIC)) : 0;
}

Bool turns_is_due(const struct clock_slot *self, enum turn_kind kind)
{
	return !find_obstacle(self, kind).slot && !time_owed_to_outside(self);
}

void turns_ring(struct clock_slot *slot)
{
	slot->bell++;
	SYSTEM_CALL(__NR_futex, (UWord)&slot->bell, FUTEX_WAKE, 1);
}

/* Wakes the held threads whose turn has come. Threads in doubt do not count as obstacles here: the
 * thread that they hold back must wake up in order to examine them. */
static void ring_those_due(const struct clock_slot *except)
{
	const struct clock_slot *first = NULL;
	ULong first_time = NEVER, earliest_turn = NEVER;

	EACH_SLOT(slot) {
		ULong time = slot_next_time(slot);

		earliest_turn = earlier(earliest_turn, slot->turn_at);
		if (time < first_time && !is_in_doubt(slot)) {
			first_time = time;
			first = slot;
		}
	}
	if (earliest_turn == NEVER)
		return;
	EACH_SLOT(slot) {
		ULong turn_at = slot->turn_at;

		if (slot != except && turn_at != NEVER && (turn_at <= first_time || slot == first))
			turns_ring(slot);
	}
}

void turns_pass(void)
{
	ring_those_due(NULL);
}

/* ---- Asking the kernel about threads that have not updated their slots */

/* Corrects the slot if /proc shows its thread dead, stopped or asleep, and returns whether it did.
 * State D counts only if it `has_been_long`, since it is also that of a brief wait for a lock in
 * the kernel. */
static Bool examine(struct clock_slot *slot, uint64_t due, Bool has_been_long)
{
	UInt state = slot->state;
	HChar letter = host_thread_state(slot->pid, slot->tid);

	if (state <= SLOT_NEW)
		return True;
	if (letter == 'X' || letter == 'Z')
		return slot_remove_dead(slot, state);
	if (letter == 'T' || (letter == 't' && has_been_long)) {
		slot->is_absent = True;
		return True;
	}
	return (letter == 'S' || (letter == 'D' && has_been_long)) && due != NEVER &&
	       state == SLOT_WAITING && slot->state == SLOT_WAITING &&
	       atomic_compare_exchange_strong(&slot->due, &due, NEVER);
}

Bool turns_find_asleep(struct clock_slot *slot)
{
	return examine(slot, slot->due, False);
}

/* A wake is announced before the waker makes its system call. Until that call, the woken thread is
 * still asleep, which proves nothing. So the waker is examined in its place. */
static Bool examine_obstacle(struct clock_slot *slot, Bool has_been_long)
{
	uint64_t due = slot->due;

	EACH_SLOT(waker)
		if (due != NEVER && waker != slot && waker->tid == slot->wake.tid &&
		    slot_next_time(waker) < due)
			return has_been_long && examine(waker, waker->due, True);
	return examine(slot, due, has_been_long);
}

/* Marks a thread of another process as absent if it has made no progress for HANG_LIMIT. A process
 * can hang with Valgrind's lock held, as the parent of a vfork does, and may be waiting for the
 * very thread that it holds back. */
static void check_for_hang(struct clock_slot *slot)
{
	static struct {
		const struct clock_slot *slot;
		ULong time, process_time, real_since;
	} watched;
	ULong real_now = host_clock(VKI_CLOCK_MONOTONIC);
	ULong process_time = host_process_time(slot->pid);

	if (slot->state == SLOT_WAITING && slot->due == NEVER)
		return;
	/* Some CPU time is allowed for, because its threads that are held back still poll. */
	if (watched.slot != slot || watched.time != slot->time ||
	    process_time - watched.process_time > CHECK_INTERVAL)
		watched = (typeof(watched)){ slot, slot->time, process_time, real_now };
	if (real_now - watched.real_since >= HANG_LIMIT &&
	    host_thread_state(slot->pid, slot->tid) != 'R')
		slot->is_absent = True;
}

/* False if the time ran out. */
static Bool await_bell(struct clock_slot *self, UInt bell, ULong ns)
{
	struct vki_timespec timeout = { (Long)(ns / NS_PER_SECOND), (Long)(ns % NS_PER_SECOND) };

	return SYSTEM_CALL(__NR_futex, (UWord)&self->bell, FUTEX_WAIT, bell, (UWord)&timeout) !=
	       -ETIMEDOUT;
}

/* Returns when there is reason to look again. */
static void await_obstacle(struct clock_slot *self, UInt bell, const struct obstacle *obstacle,
			   ULong patience)
{
	struct clock_slot *slot = obstacle->slot;
	ULong time = slot_next_time(slot);

	if (obstacle->will_ring) {
		ULong interval = obstacle->is_queue ? IDLE_INTERVAL : CHECK_INTERVAL;

		if (await_bell(self, bell, earlier(interval, patience)))
			return;
	} else {
		for (ULong poll = FIRST_POLL; poll < CHECK_INTERVAL / 2; poll += poll / 2)
			if (!is_in_doubt(slot) || examine_obstacle(slot, False) ||
			    await_bell(self, bell, poll))
				return;
	}
	if (slot_next_time(slot) == time && !examine_obstacle(slot, True) && slot->pid != self->pid)
		check_for_hang(slot);
}

Bool turns_await(struct clock_slot *self, enum turn_kind kind, ULong patience)
{
	UInt bell = self->bell;

	/* Published before the search, so that a thread that moves on meanwhile rings the bell. */
	self->turn_at = slot_next_time(self);

	struct obstacle obstacle = find_obstacle(self, kind);
	ULong owed = obstacle.slot ? 0 : time_owed_to_outside(self);

	if (obstacle.slot) {
		self->turn_at = obstacle.turn_at;
		if (obstacle.will_ring)
			ring_those_due(self);
		await_obstacle(self, bell, &obstacle, patience);
	} else if (owed) {
		await_bell(self, bell, earlier(owed, patience));
	}
	self->turn_at = NEVER;
	return !obstacle.slot && !owed;
}

/* ---- The present */

static ULong earliest_of_others(const struct clock_slot *self)
{
	ULong earliest = NEVER;

	EACH_SLOT(slot)
		if (slot != self)
			earliest = earlier(earliest, slot_next_time(slot));
	return earliest;
}

ULong turns_earliest_present(const struct clock_slot *self)
{
	return earlier(earliest_of_others(self), clock_table->reached);
}

ULong turns_latest_present(const struct clock_slot *self, ULong real_now)
{
	ULong idle = real_now - earlier(real_now, clock_table->real_idle_since);

	return earlier(earliest_of_others(self), clock_table->reached + idle * MODEL_TICKS_PER_NS);
}
