/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/turns.h"

#include <asm/errno.h>
#include <linux/futex.h>
#include <pub_tool_aspacemgr.h>
#include <pub_tool_libcassert.h>
#include <pub_tool_libcfile.h>
#include <stdatomic.h>

/* Each change of turn costs tens of microseconds of real time. The lead within a process starts
 * small after a wake-up, when threads are most likely to meet, and grows while they only compute.
 */
#define SMALLEST_LEAD (2 * TICKS_PER_US)
#define LARGEST_LEAD (25 * TICKS_PER_US)
#define LEAD_OVER_OTHER_PROCESS (100 * TICKS_PER_US) /* lets processes run side by side */

/* Real times, in nanoseconds. */
#define FIRST_POLL (50 * NS_PER_US)
#define CHECK_INTERVAL (20 * NS_PER_MS) /* for the earliest of the threads that are held back */
#define IDLE_INTERVAL (250 * NS_PER_MS) /* for the others */
#define HANG_LIMIT (2 * NS_PER_SECOND)

struct obstacle {
	struct clock_slot *slot; /* the earliest that holds the thread back, or NULL */
	ULong turn_at;
	Bool will_ring; /* one of them rings the bell when it has moved on */
	Bool is_queue; /* one of them is itself held back */
};

extern SysRes VG_(am_shared_mmap_file_float_valgrind)(SizeT size, UInt protection, Int fd,
						      Off64T offset);

struct clock_table *clock_table;
static UInt capacity;
static _Atomic ULong last_start;

void turns_init(void)
{
	Int fd = channel_clock_table();
	SysRes mapped = VG_(am_shared_mmap_file_float_valgrind)(
		sizeof(*clock_table), VKI_PROT_READ | VKI_PROT_WRITE, fd, 0);
	struct vg_stat status;

	if (sr_isError(mapped) || VG_(fstat)(fd, &status) != 0)
		VG_(tool_panic)("cannot map the table of clocks");
	capacity = clock_table_capacity(status.size);
	clock_table = (struct clock_table *)sr_Res(mapped);
}

struct clock_slot *turns_add(UInt pid, UInt tid, ULong time)
{
	for (UInt i = 0; i < capacity; i++) {
		struct clock_slot *slot = &clock_table->slots[i];
		UInt state = SLOT_FREE, count = clock_table->count;

		if (slot->state != SLOT_FREE ||
		    !atomic_compare_exchange_strong(&slot->state, &state, SLOT_NEW))
			continue;
		while (count <= i &&
		       !atomic_compare_exchange_strong(&clock_table->count, &count, i + 1))
			continue;
		slot->pid = pid;
		slot->tid = tid;
		slot->time = time;
		slot->due = slot->turn_at = NEVER;
		slot->is_absent = False;
		slot->state = SLOT_RUNNING;
		return slot;
	}
	VG_(tool_panic)
	("the traced processes together have too many threads, or ulimit -f is too low");
}

void turns_remove(struct clock_slot *slot)
{
	slot->turn_at = NEVER;
	slot->state = SLOT_FREE;
}

void turns_remove_process(UInt pid, const struct clock_slot *kept)
{
	EACH_SLOT(slot)
	if (slot != kept && slot->state > SLOT_NEW && slot->pid == pid)
		turns_remove(slot);
}

void turns_publish(struct clock_slot *slot, ULong time)
{
	uint64_t reached = clock_table->reached;

	slot->time = time;
	while (reached < time &&
	       !atomic_compare_exchange_strong(&clock_table->reached, &reached, time))
		continue;
}

void turns_note_start(ULong time)
{
	last_start = time;
}

/* ---- Who holds whom back */

/* Such a thread may never tell that it has ceased to be due. */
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
	/* Until it is gone, those that its exit wakes would be found asleep. */
	if (other->state == SLOT_EXITING)
		return 0;
	if (other->pid != self->pid)
		return LEAD_OVER_OTHER_PROCESS;
	return earlier(later(time - earlier(time, last_start), SMALLEST_LEAD), LARGEST_LEAD);
}

ULong turns_limit(const struct clock_slot *self)
{
	ULong limit = NEVER;

	EACH_SLOT(slot)
	{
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
	EACH_SLOT(slot)
	{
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

/* A wait for the outside lasts its real time. So while one goes on, modelled time must not leap
 * ahead of it. Returns the nanoseconds of real time that have yet to pass. */
static ULong time_owed_to_outside(const struct clock_slot *self)
{
	ULong own_time = slot_next_time(self), real_due = 0;

	if (clock_table->has_ended || own_time <= clock_table->reached + LARGEST_LEAD ||
	    own_time == NEVER)
		return 0;
	EACH_SLOT(slot)
	if (slot != self && slot_waits(slot->state) && slot->hears_outside &&
	    slot->since < own_time)
		real_due = later(real_due,
				 slot->real_since + (own_time - slot->since) / MODEL_TICKS_PER_NS);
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

/* Threads in doubt are left out, because it is for the thread that they hold back to look. */
static void ring_those_due(const struct clock_slot *except)
{
	const struct clock_slot *first = NULL;
	ULong first_time = NEVER, earliest_turn = NEVER;

	EACH_SLOT(slot)
	{
		ULong time = slot_next_time(slot);

		earliest_turn = earlier(earliest_turn, slot->turn_at);
		if (time < first_time && !is_in_doubt(slot)) {
			first_time = time;
			first = slot;
		}
	}
	if (earliest_turn == NEVER)
		return;
	EACH_SLOT(slot)
	{
		ULong turn_at = slot->turn_at;

		if (slot != except && turn_at != NEVER && (turn_at <= first_time || slot == first))
			turns_ring(slot);
	}
}

void turns_pass(void)
{
	ring_those_due(NULL);
}

/* ---- Threads that do not speak for themselves */

/* State D is also that of a thread that waits for a lock within the kernel, and soon goes on. */
static Bool examine(struct clock_slot *slot, uint64_t due, Bool has_been_long)
{
	UInt state = slot->state;
	HChar letter = host_thread_state(slot->pid, slot->tid);

	if (state <= SLOT_NEW)
		return True;
	if (letter == 'X' || letter == 'Z') {
		slot->turn_at = NEVER;
		return atomic_compare_exchange_strong(&slot->state, &state, SLOT_FREE);
	}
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

/* Until its waker has made the call, a thread that is due is still asleep, and that proves nothing.
 * So the waker is examined in its place. */
static Bool examine_obstacle(struct clock_slot *slot, Bool has_been_long)
{
	uint64_t due = slot->due;

	EACH_SLOT(waker)
	if (due != NEVER && waker != slot && waker->tid == slot->wake.tid &&
	    slot_next_time(waker) < due)
		return has_been_long && examine(waker, waker->due, True);
	return examine(slot, due, has_been_long);
}

/* A process can hang with Valgrind's lock held, as the parent of a vfork does. It may
 * be waiting for the very thread that it holds back. */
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
	/* Its threads that are held back use a little time too. */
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

	/* Said before looking, so that a thread that moves on meanwhile rings the bell. */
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
