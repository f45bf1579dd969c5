/* The clocks of all traced threads, in memory that the traced processes and pt-record share.
 * turns.h describes the model. Times are in ticks. This header is under the MIT licence. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NEVER UINT64_MAX

enum {
	CLOCK_SLOT_LIMIT = 1 << 16,
	KEY_FILTER_WORDS = 8,
};

enum slot_state {
	SLOT_FREE,
	SLOT_NEW, /* being filled in */
	SLOT_RUNNING,
	SLOT_WAITING, /* in a system call that may block */
	SLOT_OVERDUE, /* its timeout has passed in real time, but not yet in modelled time */
	SLOT_EXITING, /* the kernel has yet to wake those that wait for its end */
};

/* A traced thread's system call that may have ended a wait. */
struct wake {
	uint64_t time;
	uint64_t key; /* what it acted on; see keys.h */
	uint32_t pid, tid;
	uint32_t signal; /* that it sent, or 0 */
	uint32_t is_exit;
	uint64_t real_time; /* in CLOCK_MONOTONIC ns, if it goes through an io_uring; else 0 */
};

struct clock_slot {
	_Atomic uint32_t state;
	uint32_t pid, tid;
	_Atomic uint32_t bell; /* a futex, on which the thread waits for its turn */
	_Atomic uint64_t time; /* its clock; while it waits, its deadline or NEVER */
	/* While it waits: when it will go on if the kernel turns out not to keep it asleep. NEVER
	 * once it is known to be asleep. */
	_Atomic uint64_t due;
	/* While it waits for its turn: how far the others must get. Otherwise NEVER. */
	_Atomic uint64_t turn_at;
	uint64_t since, real_since; /* the start of the wait; the second in CLOCK_MONOTONIC ns */
	_Atomic uint8_t is_absent; /* stopped or hung, so no thread is held back for it */
	_Atomic uint8_t is_sure; /* it will return at `due`, so nobody need ask the kernel yet */
	uint8_t hears_outside; /* something that is not traced is likely to end the wait */
	uint8_t awaits_ring; /* so any call but a futex's may end the wait */

	uint64_t futex_key;
	struct wake wake;
	uint64_t key_filter[KEY_FILTER_WORDS]; /* a Bloom filter of what it waits for */
};

struct clock_table {
	_Atomic uint32_t count; /* of slots that have ever been used */
	_Atomic uint32_t has_ended; /* the recording is over, and no thread is held back */
	_Atomic uint64_t reached; /* the latest time at which a thread has run */
	_Atomic uint64_t real_idle_since; /* when a thread last began to wait */
	struct clock_slot slots[CLOCK_SLOT_LIMIT];
};

/* How many slots a table has whose file is of this size. */
static inline uint32_t clock_table_capacity(uint64_t size)
{
	uint64_t header = offsetof(struct clock_table, slots);

	return size < header ? 0 : (uint32_t)((size - header) / sizeof(struct clock_slot));
}

static inline int slot_waits(uint32_t state)
{
	return state == SLOT_WAITING || state == SLOT_OVERDUE;
}

/* The earliest time at which the thread can act without being woken. */
static inline uint64_t slot_next_time(const struct clock_slot *slot)
{
	uint32_t state = slot->state;

	if (state <= SLOT_NEW || slot->is_absent)
		return NEVER;

	/* In this order: a thread that leaves its wait lowers `time` before it resets `due`. */
	uint64_t due = slot_waits(state) ? slot->due : NEVER, time = slot->time;

	return due < time ? due : time;
}
