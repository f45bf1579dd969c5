/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/slots.h"

#include <asm/resource.h>
#include <pub_tool_aspacemgr.h>
#include <pub_tool_libcassert.h>
#include <pub_tool_libcfile.h>
#include <stdatomic.h>

#include "pt-record/engines/valgrind/tool/core.h"
#include "pt-record/engines/valgrind/tool/options.h"

extern SysRes VG_(am_shared_mmap_file_float_valgrind)(SizeT size, UInt protection, Int fd,
						      Off64T offset);

struct clock_table *clock_table;
static Int table_fd = -1;
static UInt capacity;

static Int make_table(void)
{
	struct vki_rlimit file_size = { 0 };
	Long fd = SYSTEM_CALL(__NR_memfd_create, (UWord) "pt-record clocks");

	/* Even a file in memory must keep within ulimit -f. */
	SYSTEM_CALL(__NR_getrlimit, RLIMIT_FSIZE, (UWord)&file_size);
	if (fd < 0 || SYSTEM_CALL(__NR_ftruncate, fd,
				  earlier(sizeof(struct clock_table), file_size.rlim_cur)) < 0)
		VG_(tool_panic)("cannot make the table of clocks");
	return (Int)fd;
}

Bool slots_init(void)
{
	Bool is_new = options.clock_table < 0;
	struct vg_stat status;

	table_fd = VG_(safe_fd)(is_new ? make_table() : (Int)options.clock_table);

	SysRes mapped = VG_(am_shared_mmap_file_float_valgrind)(
		sizeof(*clock_table), VKI_PROT_READ | VKI_PROT_WRITE, table_fd, 0);

	if (sr_isError(mapped) || VG_(fstat)(table_fd, &status) != 0)
		VG_(tool_panic)("cannot map the table of clocks");
	capacity = clock_table_capacity(status.size);
	clock_table = (struct clock_table *)sr_Res(mapped);
	return is_new;
}

Int slots_descriptor(void)
{
	return table_fd;
}

struct clock_slot *slots_add(UInt pid, UInt tid, ULong time)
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

void slot_remove(struct clock_slot *slot)
{
	slot->turn_at = NEVER;
	slot->state = SLOT_FREE;
}

Bool slot_remove_dead(struct clock_slot *slot, UInt seen_state)
{
	slot->turn_at = NEVER;
	return atomic_compare_exchange_strong(&slot->state, &seen_state, SLOT_FREE);
}

void slots_remove_process(UInt pid, const struct clock_slot *kept)
{
	EACH_SLOT(slot)
		if (slot != kept && slot->state > SLOT_NEW && slot->pid == pid)
			slot_remove(slot);
}

void slot_publish(struct clock_slot *slot, ULong time)
{
	uint64_t reached = clock_table->reached;

	slot->time = time;
	while (reached < time &&
	       !atomic_compare_exchange_strong(&clock_table->reached, &reached, time))
		continue;
}

void slot_begin_wait(struct clock_slot *slot, ULong now, ULong due, ULong deadline)
{
	slot_publish(slot, now);
	slot->since = now;
	slot->real_since = host_clock(VKI_CLOCK_MONOTONIC);
	slot->due = due;
	slot->state = SLOT_WAITING;
	slot->time = deadline;
	clock_table->real_idle_since = slot->real_since;
}

void slot_become_overdue(struct clock_slot *slot)
{
	slot->state = SLOT_OVERDUE;
	if (!slot->wake.tid)
		slot->due = NEVER;
}

void slot_end_wait(struct clock_slot *slot, ULong earliest_end)
{
	slot->time = earlier(slot->time, earliest_end);
	slot->state = SLOT_RUNNING;
}

void slot_begin_exit(struct clock_slot *slot)
{
	clock_table->real_idle_since = host_clock(VKI_CLOCK_MONOTONIC);
	slot->state = SLOT_EXITING;
}
