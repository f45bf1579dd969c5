/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/lifecycle.h"

#include <pub_tool_libcproc.h>
#include <pub_tool_threadstate.h>

#include "pt-record/engines/valgrind/tool/channel.h"
#include "pt-record/engines/valgrind/tool/code.h"
#include "pt-record/engines/valgrind/tool/names.h"
#include "pt-record/engines/valgrind/tool/options.h"
#include "pt-record/engines/valgrind/tool/packets.h"
#include "pt-record/engines/valgrind/tool/signals.h"
#include "pt-record/engines/valgrind/tool/stack_switches.h"
#include "pt-record/engines/valgrind/tool/stacks.h"
#include "pt-record/engines/valgrind/tool/threads.h"
#include "pt-record/engines/valgrind/tool/waits.h"
#include "pt-record/engines/valgrind/tool/wakes.h"

static UInt live_count;
static ULong ending_time; /* of the process, or 0 */
static struct message fatal_signal; /* sent if the process turns out to be ended by a signal */
static struct clock_slot *child_slot; /* during a fork */

/* ---- Threads */

static void reset_trace_state(ThreadId id)
{
	trace_reset(id);
	signals_reset(id);
	stack_switches_reset(id);
}

static void set_up(const struct thread *thread)
{
	reset_trace_state(thread->id);
	waits_add_thread(thread);
	live_count++;
}

static void send_start(UInt parent_pid, UInt parent_tid)
{
	struct message message = { .type = MESSAGE_THREAD_START,
				   .time = thread_clock,
				   .parent = { parent_pid, parent_tid } };

	channel_send(&message, NULL, 0);
	thread_clock += KERNEL_ENTRY_TICKS;
}

static void before_thread_creation(ThreadId parent, ThreadId child)
{
	if (parent == VG_INVALID_THREADID)
		return;
	trace_select(parent);

	const UWord *clone_arguments = waits_call(parent)->arguments;
	struct thread *thread = threads_add(child);

	set_up(thread);
	thread->parent_tid = selected->tid;
	if (clone_arguments[0] & VKI_CLONE_CHILD_CLEARTID)
		thread->cleared_word = clone_arguments[3];
	names_inherit(child);
	turns_note_start(thread_clock);
}

static void thread_started(ThreadId id)
{
	trace_select(id);
	if (selected->tid)
		return;
	selected->slot->tid = selected->tid = VG_(gettid)();
	send_start(threads_pid(), selected->parent_tid);
}

static void thread_exiting(ThreadId id)
{
	trace_select(id);

	struct clock_slot *slot = selected->slot;

	live_count--;
	if (selected->tid) {
		waits_abandon(id, later(thread_clock, ending_time));
		trace_interrupt(VG_(get_IP)(id));
		trace_send();
		names_check();
		thread_clock = later(thread_clock, ending_time) + KERNEL_ENTRY_TICKS;
		channel_send(&(struct message){ .type = MESSAGE_THREAD_EXIT, .time = thread_clock },
			     NULL, 0);
		slot_publish(slot, thread_clock);
		wakes_announce_exit(slot, thread_clock + 1, selected->cleared_word, !live_count);
		slot_begin_exit(slot);
	} else {
		slot_remove(slot); /* clone has failed */
	}
	selected->is_live = False;
	turns_pass();
}

/* ---- The end of the process */

void lifecycle_process_ending(ThreadId id, Bool is_killed)
{
	trace_select(id);
	waits_interrupt(id, 0);
	trace_interrupt(VG_(get_IP)(id));
	trace_send();
	ending_time = thread_clock;

	struct message message = { .type = MESSAGE_PROCESS_ENDING,
				   .time = thread_clock,
				   .address = VG_(get_IP)(id) };

	stacks_send_with(&message, id, message.address, is_killed && options.stack_size);
	if (!fatal_signal.type)
		fatal_signal = (struct message){ .type = MESSAGE_KILLED,
						 .time = message.time,
						 .killed = { message.address, message.tid, 0 } };
}

void lifecycle_release_threads(void)
{
	for (const struct thread *thread = NULL; (thread = threads_next_live(thread));)
		if (thread != selected)
			turns_ring(thread->slot);
}

void lifecycle_process_killed(Int signal)
{
	fatal_signal.killed.signal = signal;
	if (fatal_signal.type)
		channel_send(&fatal_signal, NULL, 0);
}

/* ---- Exec and fork */

void lifecycle_before_exec(Bool traced)
{
	UWord flags = traced ? 0 : VKI_FD_CLOEXEC;
	ULong time = later(threads_latest_time(), threads_last_stamp()) + 2 * KERNEL_ENTRY_TICKS;

	trace_send();
	options_pass_on(channel_descriptor(), slots_descriptor(), time);
	SYSTEM_CALL(__NR_fcntl, slots_descriptor(), VKI_F_SETFD, flags);
	if (channel_is_open())
		SYSTEM_CALL(__NR_fcntl, channel_descriptor(), VKI_F_SETFD, flags);
	if (traced)
		return;
	selected->slot->is_absent = True;
	turns_pass();
}

static void before_fork(ThreadId id)
{
	trace_select(id);
	trace_send();
	channel_before_fork();
	child_slot = slots_add(threads_pid(), selected->tid, thread_clock);
}

void lifecycle_after_syscall(SysRes result)
{
	if (!child_slot)
		return;
	channel_after_fork_in_parent();
	/* The child puts its ids into the slot too, but it may be killed before it does. */
	if (sr_isError(result))
		slot_remove(child_slot);
	else if (child_slot->tid == selected->tid)
		child_slot->pid = child_slot->tid = sr_Res(result);
	child_slot = NULL;
}

static void in_forked_child(ThreadId id)
{
	const struct syscall *call = waits_call(id);
	UInt parent_pid = threads_pid(), parent_tid = selected->tid;

	channel_after_fork_in_child();
	threads_after_fork(child_slot);
	child_slot = NULL;
	live_count = 1;
	waits_set_vforked(call->number == __NR_clone && call->arguments[0] & VKI_CLONE_VFORK);
	reset_trace_state(id);
	send_start(parent_pid, parent_tid);
	code_after_fork();
}

void lifecycle_init(void)
{
	threads_init(options.start_time);
	set_up(selected);
	names_report_exec();
	VG_(track_pre_thread_ll_create)(before_thread_creation);
	VG_(track_pre_thread_first_insn)(thread_started);
	VG_(track_pre_thread_ll_exit)(thread_exiting);
	VG_(atfork)(before_fork, NULL, in_forked_child);
}
