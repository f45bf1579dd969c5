/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/threads.h"

#include <pub_tool_libcassert.h>
#include <pub_tool_libcproc.h>
#include <pub_tool_threadstate.h>

#include "pt-record/engines/valgrind/tool/options.h"

#define MAIN_THREAD_ID 1

struct thread *selected;
ULong thread_clock;

static struct thread *threads[THREAD_ID_LIMIT];
static ThreadId thread_id_limit; /* above every id that has been used */
static UInt pid;
static ULong last_stamp;

/* NOLINTBEGIN(bugprone-macro-parentheses): `thread` is a name being declared */
#define EACH_THREAD(thread)                                                                      \
	for (struct thread **at_ = threads + 1, *thread; at_ < threads + thread_id_limit; at_++) \
		if ((thread = *at_))
/* NOLINTEND(bugprone-macro-parentheses) */

static ULong clock_of(const struct thread *thread)
{
	return thread == selected ? thread_clock : thread->saved_clock;
}

ULong threads_earliest_time(void)
{
	ULong earliest = thread_clock;

	EACH_THREAD(thread)
		if (thread->is_live)
			earliest = earlier(earliest, clock_of(thread));
	return earliest;
}

ULong threads_latest_time(void)
{
	static ULong latest;

	EACH_THREAD(thread)
		latest = later(latest, clock_of(thread));
	return latest;
}

ULong threads_stamp_code(Bool replaces_code)
{
	ULong wanted = replaces_code ? threads_latest_time() : threads_earliest_time();

	last_stamp = later(last_stamp, wanted) + STAMP_MARGIN_TICKS;
	return last_stamp;
}

ULong threads_last_stamp(void)
{
	return last_stamp;
}

UInt threads_pid(void)
{
	return pid;
}

struct thread *threads_next_live(const struct thread *previous)
{
	for (ThreadId id = previous ? previous->id + 1 : MAIN_THREAD_ID; id < thread_id_limit; id++)
		if (threads[id] && threads[id]->is_live)
			return threads[id];
	return NULL;
}

struct thread *threads_add(ThreadId id)
{
	threads_latest_time(); /* takes note of the clock of the id's last user */
	if (!threads[id])
		threads[id] = VG_(malloc)("thread", sizeof(struct thread));
	*threads[id] = (struct thread){ .id = id,
					.is_live = True,
					.slot = slots_add(pid, VG_(gettid)(), thread_clock),
					.saved_clock = thread_clock,
					.next_sample = thread_clock + options.sample_period };
	thread_id_limit = later(thread_id_limit, id + 1);
	return threads[id];
}

void threads_switch(ThreadId id)
{
	selected->saved_clock = thread_clock;
	selected = threads[id];
	thread_clock = selected->saved_clock;
}

void threads_after_fork(struct clock_slot *slot)
{
	EACH_THREAD(thread)
		thread->is_live = thread == selected;
	pid = selected->tid = VG_(getpid)();
	selected->cleared_word = 0;
	selected->timeslice_end = 0;
	selected->slot = slot;
	slot->pid = slot->tid = pid;
	last_stamp = thread_clock = later(thread_clock, last_stamp) + STAMP_MARGIN_TICKS;
}

void threads_init(ULong start_time)
{
	tl_assert(VG_N_THREADS <= THREAD_ID_LIMIT);
	pid = VG_(getpid)();
	thread_clock = last_stamp = start_time;
	selected = threads_add(MAIN_THREAD_ID);
	selected->tid = pid;
	slots_remove_process(pid, selected->slot);
}
