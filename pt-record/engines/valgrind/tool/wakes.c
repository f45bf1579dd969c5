/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/wakes.h"

#include <asm/poll.h>
#include <linux/futex.h>

#include "pt-record/engines/valgrind/tool/timeouts.h"
#include "pt-record/engines/valgrind/tool/turns.h"

enum {
	FILTER_BITS = 64 * KEY_FILTER_WORDS,
	INHERITED_DESCRIPTORS = 32, /* an exit closes these even if the program never used them */
};

/* ---- The waiter */

static UInt filter_bit(ULong key, UInt which)
{
	return (key >> (16 + 16 * which)) % FILTER_BITS;
}

static void filter_add(struct clock_slot *slot, ULong key)
{
	for (UInt i = 0; i < 3; i++)
		slot->key_filter[filter_bit(key, i) / 64] |= 1ULL << filter_bit(key, i) % 64;
}

static Bool filter_has(const struct clock_slot *slot, ULong key)
{
	for (UInt i = 0; i < 3; i++)
		if (!(slot->key_filter[filter_bit(key, i) / 64] >> filter_bit(key, i) % 64 & 1))
			return False;
	return True;
}

static Bool listen_to_descriptor(void *slot, const struct descriptor *descriptor, UInt events)
{
	if (events & ~POLLOUT)
		filter_add(slot, key_of(KEY_READABLE, descriptor->key, 0));
	if (events & POLLOUT)
		filter_add(slot, key_of(KEY_WRITABLE, descriptor->key, 0));
	return False;
}

void wakes_listen(struct clock_slot *slot, const struct syscall *call)
{
	VG_(memset)(slot->key_filter, 0, sizeof(slot->key_filter));
	slot->wake = (struct wake){ 0 };
	slot->futex_key = call->awaits == AWAITS_FUTEX ? call->key : 0;
	filter_add(slot, key_of(KEY_PROCESS_SIGNAL, slot->pid, 0));
	filter_add(slot, key_of(KEY_THREAD_SIGNAL, slot->tid, 0));
	filter_add(slot, key_of(KEY_GROUP_SIGNAL, 0, 0));
	if (call->awaits == AWAITS_KEY || call->awaits == AWAITS_CHILD)
		filter_add(slot, call->key);
	slot->awaits_ring = call->awaits == AWAITS_RING;
	if (call->awaits == AWAITS_DESCRIPTORS && call->blocking == MAY_BLOCK) {
		filter_add(slot, key_of(KEY_ANY_DESCRIPTOR, 0, 0));
		syscall_visit_watched(call, listen_to_descriptor, slot);
	}
}

static Bool explains_readiness(void *context, const struct descriptor *descriptor, UInt events)
{
	const struct wake *wake = context;

	if (descriptor->kind == DESCRIPTOR_SIGNALS)
		return wake->signal != 0;
	return (events & ~POLLOUT && wake->key == key_of(KEY_READABLE, descriptor->key, 0)) ||
	       (events & (POLLOUT | POLLERR) &&
		wake->key == key_of(KEY_WRITABLE, descriptor->key, 0));
}

Bool wakes_is_cause(const struct clock_slot *slot, const struct syscall *call,
		    const struct outcome *outcome)
{
	struct wake wake = slot->wake;

	if (!wake.tid)
		return False;
	if (outcome->was_interrupted && outcome->was_due && wake.signal &&
	    (!outcome->signal || (UInt)outcome->signal == wake.signal))
		return True;
	if (!outcome->has_result || outcome->result == -VKI_EINTR ||
	    syscall_has_timed_out(call, outcome->result))
		return False;
	switch (call->awaits) {
	case AWAITS_FUTEX:
		return wake.key == slot->futex_key && outcome->was_due;
	case AWAITS_CHILD:
		return wake.is_exit && (call->number == __NR_wait4 ? outcome->result == wake.pid
								   : outcome->was_due);
	case AWAITS_KEY:
		return outcome->was_due && wake.key == call->key;
	case AWAITS_SIGNAL:
		return outcome->was_due && outcome->result == wake.signal;
	case AWAITS_DESCRIPTORS:
		return outcome->was_due &&
		       syscall_visit_ready(call, outcome->result, explains_readiness, &wake);
	default:
		return False;
	}
}

/* ---- The waker */

/* Puts the wake in the slot of each thread that waits for its key. An earlier wake that has not
 * been withdrawn is left in place. */
static Bool announce(struct wake wake, Bool is_futex)
{
	Bool found = False;

	if (!wake.key)
		return False;
	EACH_SLOT(slot) {
		if (!slot_waits(slot->state) || (slot->wake.tid && slot->due != NEVER) ||
		    (is_futex ? slot->futex_key != wake.key
			      : !slot->awaits_ring && !filter_has(slot, wake.key)))
			continue;
		wake.real_time = slot->awaits_ring || wake.key == key_of(KEY_ANY_DESCRIPTOR, 0, 0)
					 ? host_clock(VKI_CLOCK_MONOTONIC)
					 : 0;
		slot->wake = wake;
		slot->is_sure = False;
		slot->due = wake.time;
		found = True;
	}
	return found;
}

Bool wakes_announce(const struct clock_slot *self, const struct syscall *call, ULong time)
{
	struct wake wake = { time, call->wakes[0], self->pid, self->tid, .signal = call->signal };
	Bool found = announce(wake, call->awaits == AWAITS_FUTEX);

	wake.key = call->wakes[1];
	return announce(wake, call->awaits == AWAITS_FUTEX) || found;
}

static Bool has_wake_from(const struct clock_slot *slot, const struct clock_slot *waker, ULong time)
{
	return slot->state > SLOT_NEW && slot->wake.tid == waker->tid && slot->wake.time == time;
}

/* The kernel wakes the waiters of a futex in the order in which they came. */
static struct clock_slot *longest_waiting(ULong key, Bool is_due)
{
	struct clock_slot *first = NULL;

	EACH_SLOT(slot)
		if (slot_waits(slot->state) && slot->futex_key == key && !slot->is_sure &&
		    (slot->due != NEVER) == is_due && (!first || slot->since < first->since))
			first = slot;
	return first;
}

/* Withdraws the wake from all but the `woken` threads that the futex call really woke. `spare` is
 * how many more it could have woken. Those go to overdue threads, which have timed out in the
 * kernel but would still be waiting outside Valgrind. */
static void confirm_futex(const struct clock_slot *self, ULong key, ULong time, Long woken,
			  Long spare)
{
	Long announced = 0;

	EACH_SLOT(slot) {
		if (!has_wake_from(slot, self, time) || slot->wake.key != key)
			continue;
		if (slot_waits(slot->state))
			announced++;
		else
			woken--;
	}
	if (announced <= woken)
		return;
	for (struct clock_slot *slot;
	     (woken > 0 || spare > 0) && (slot = longest_waiting(key, True));) {
		Bool is_overdue = slot->state == SLOT_OVERDUE;

		if (is_overdue && spare <= 0) {
			slot->due = NEVER;
		} else if (is_overdue || !turns_find_asleep(slot)) {
			slot->is_sure = True;
			*(is_overdue || woken <= 0 ? &spare : &woken) -= 1;
		}
	}
	EACH_SLOT(slot)
		if (slot_waits(slot->state) && has_wake_from(slot, self, time) &&
		    slot->wake.key == key && !slot->is_sure)
			slot->due = NEVER;
}

void wakes_confirm(const struct clock_slot *self, const struct syscall *call, ULong time,
		   Long result)
{
	if (call->awaits != AWAITS_FUTEX || call->wakes[1]) {
		EACH_SLOT(slot)
			if (slot->state == SLOT_WAITING && has_wake_from(slot, self, time))
				turns_find_asleep(slot);
		return;
	}

	Bool unlocks = (call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_UNLOCK_PI;
	Long wanted = result < 0 ? 0 : unlocks ? 1 : (Int)call->arguments[2];
	Long woken = unlocks || result > wanted ? wanted : result;

	confirm_futex(self, call->wakes[0], time, woken, result < 0 ? 0 : wanted - woken);
	for (Long moved = call->requeues_to ? result - woken : 0; moved > 0; moved--) {
		struct clock_slot *slot = longest_waiting(call->wakes[0], False);

		if (slot)
			slot->futex_key = call->requeues_to;
	}
}

static void announce_key(struct wake wake, enum key_kind kind, ULong of)
{
	wake.key = of ? key_of(kind, of, 0) : 0;
	announce(wake, False);
}

void wakes_announce_exit(const struct clock_slot *self, ULong time, Addr cleared_word,
			 Bool ends_process)
{
	struct wake wake = { time, cleared_word ? futex_key(cleared_word, False) : 0, self->pid,
			     .tid = self->tid };

	announce(wake, True);
	if (!ends_process)
		return;

	ULong parent = SYSTEM_CALL(__NR_getppid, 0);
	Int limit = (Int)later(descriptors_limit(), INHERITED_DESCRIPTORS);

	wake.is_exit = True;
	wake.signal = VKI_SIGCHLD;
	announce_key(wake, KEY_CHILD_EXIT, parent);
	for (Int fd = 0; fd < limit; fd++) {
		const struct descriptor *descriptor = descriptor_of(fd);

		announce_key(wake, KEY_READABLE, descriptor->peer_key);
		announce_key(wake, KEY_WRITABLE, descriptor->peer_key);
		announce_key(wake, KEY_FILE_LOCK, descriptor->has_lock ? descriptor->key : 0);
	}
	announce_key(wake, KEY_PROCESS_SIGNAL, parent);
}
