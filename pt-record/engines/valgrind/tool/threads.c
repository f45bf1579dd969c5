/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows the program's threads through Valgrind's callbacks: their starts and ends, system calls,
 * signals and timeslices. */
#include "pt-record/engines/valgrind/tool/tool.h"

#include <pub_tool_xarray.h>

#include <libvex_guest_amd64.h>
#include <pub_tool_clientstate.h>
#include <pub_tool_libcfile.h>
#include <pub_tool_libcproc.h>
#include <pub_tool_threadstate.h>

#include "pt-record/engines/valgrind/tool/waits.h"

/* A timeslice is no longer than this, so that other threads learn how far the thread has got. */
#define LONGEST_TIMESLICE (50 * TICKS_PER_US)
#define STAMP_MARGIN_TICKS (4ULL * MODEL_TICKS_PER_NS)

enum {
	BLOCKS_BETWEEN_SENDS = 100000,
	NAME_SIZE = 16,
};

struct thread {
	Bool live;
	UInt tid, parent_tid;
	ULong stamp_seen;
	Addr cleared_word; /* the kernel clears it at the thread's exit, and wakes its waiters */
	HChar name[NAME_SIZE];
	struct encoder encoder; /* while another thread is selected */
	struct waiter waiter;
};

static struct thread **threads, *current;
static ThreadId thread_id_limit;
static UInt pid, live_count;
static ULong last_stamp, ending_time, blocks_at_last_send;
static struct message fatal_signal; /* sent if the process turns out to be ended by a signal */
static struct clock_slot *child_slot; /* during a fork */

/* NOLINTBEGIN(bugprone-macro-parentheses): `thread` is a name being declared */
#define EACH_THREAD(thread)                                                                      \
	for (struct thread **at_ = threads + 1, *thread; at_ < threads + thread_id_limit; at_++) \
		if ((thread = *at_))
/* NOLINTEND(bugprone-macro-parentheses) */

static ULong clock_of(const struct thread *thread)
{
	return thread == current ? encoder.clock : thread->encoder.clock;
}

ULong threads_earliest_time(void)
{
	ULong earliest = encoder.clock;

	EACH_THREAD(thread)
		if (thread->live)
			earliest = earlier(earliest, clock_of(thread));
	return earliest;
}

/* Threads that have exited count too. */
static ULong latest_time(void)
{
	static ULong latest;

	EACH_THREAD(thread)
		latest = later(latest, clock_of(thread));
	return latest;
}

ULong threads_stamp_code(Bool replaces_code)
{
	ULong wanted = replaces_code ? latest_time() : threads_earliest_time();

	last_stamp = later(last_stamp, wanted) + STAMP_MARGIN_TICKS;
	return last_stamp;
}

UInt threads_current_pid(void)
{
	return pid;
}

UInt threads_current_tid(void)
{
	return current->tid;
}

struct waiter *threads_waiter(ThreadId id)
{
	return threads[id] ? &threads[id]->waiter : NULL;
}

void threads_select(ThreadId id)
{
	if (current == threads[id])
		return;
	trace_send();
	current->encoder = encoder;
	current = threads[id];
	encoder = current->encoder;
}

static void send_name(enum message_type type)
{
	struct message message = { .type = type, .time = encoder.clock };

	channel_send(&message, current->name, VG_(strlen)(current->name));
}

void threads_check_name(void)
{
	HChar name[NAME_SIZE] = "";

	SYSTEM_CALL(__NR_prctl, VKI_PR_GET_NAME, (UWord)name);
	if (VG_(strcmp)(name, current->name) == 0)
		return;
	VG_(strcpy)(current->name, name);
	send_name(MESSAGE_NAME);
}

static void send_start(UInt parent_pid, UInt parent_tid)
{
	struct message message = { .type = MESSAGE_THREAD_START,
				   .time = encoder.clock,
				   .parent = { parent_pid, parent_tid } };

	channel_send(&message, NULL, 0);
	encoder.clock += KERNEL_ENTRY_TICKS;
}

/* ---- Timeslices */

/* Generated code counts this down at the head of each loop, and returns to Valgrind's scheduler
 * when it passes zero. That is the one place where a thread can safely be held back. */
#define COUNTER_OFFSET offsetof(VexGuestAMD64State, host_EvC_COUNTER)

void threads_end_timeslice(void)
{
	VG_(set_shadow_regs_area)
	(current->waiter.id, 0, COUNTER_OFFSET, sizeof(Int), (const UChar *)&(Int){ 0 });
}

static Bool timeslice_has_ended(ThreadId id)
{
	Int counter;

	VG_(get_shadow_regs_area)(id, (UChar *)&counter, 0, COUNTER_OFFSET, sizeof(counter));
	return counter < 0;
}

static void plan_timeslice(void)
{
	ULong end = encoder.clock + LONGEST_TIMESLICE;

	if (!clock_table->has_ended)
		end = earlier(end, turns_limit(current->waiter.slot));
	if (options.sample_period)
		end = earlier(end, current->waiter.next_sample);
	encoder.timeslice_end = later(end, encoder.clock + 1);
}

static void sample_if_due(ThreadId id)
{
	ULong *next = &current->waiter.next_sample;

	if (!options.sample_period || encoder.clock < *next)
		return;
	stacks_send(MESSAGE_TIMER_SAMPLE, id, encoder.clock, VG_(get_IP)(id), True);
	*next += options.sample_period;
}

static void before_running(ThreadId id, ULong blocks)
{
	(void)blocks;
	threads_select(id);
	if (UNLIKELY(current->waiter.is_in_wait)) {
		waits_interrupt(&current->waiter, 0);
		plan_timeslice();
	}
	if (UNLIKELY(current->stamp_seen != last_stamp)) {
		current->stamp_seen = last_stamp;
		trace_synchronize(VG_(get_IP)(id), last_stamp + STAMP_MARGIN_TICKS);
	}
	trace_resume(VG_(get_IP)(id));
	if (encoder.clock >= encoder.timeslice_end)
		threads_end_timeslice();
}

static void after_running(ThreadId id, ULong blocks)
{
	/* Keeps a snapshot of a busy thread recent. */
	if (blocks - blocks_at_last_send >= BLOCKS_BETWEEN_SENDS) {
		blocks_at_last_send = blocks;
		trace_send();
	}
	if (!timeslice_has_ended(id))
		return;
	sample_if_due(id);
	waits_take_turn(&current->waiter, TURN_WITH_LEAD);
	turns_pass();
	plan_timeslice();
}

/* ---- System calls and signals */

/* NOLINTNEXTLINE(readability-non-const-parameter): Valgrind fixes the type */
static void before_syscall(ThreadId id, UInt number, UWord *arguments, UInt count)
{
	(void)count;
	threads_select(id);
	trace_enter_kernel();
	waits_before_syscall(&current->waiter, number, arguments);
	if (number == __NR_set_tid_address)
		current->cleared_word = arguments[0];
	if (current->waiter.call.signal)
		trace_send(); /* it may be SIGKILL */
}

/* The child names itself too, but it may be killed before it does. */
static void after_fork_in_parent(SysRes result)
{
	if (sr_isError(result))
		turns_remove(child_slot);
	else if (child_slot->tid == current->tid)
		child_slot->pid = child_slot->tid = sr_Res(result);
	child_slot = NULL;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): Valgrind fixes the type */
static void after_syscall(ThreadId id, UInt number, UWord *arguments, UInt count, SysRes result)
{
	(void)count;
	threads_select(id);
	channel_after_syscall();
	if (child_slot)
		after_fork_in_parent(result);

	Bool may_have_new_limit = current->waiter.is_in_wait || current->waiter.call.is_shared ||
				  number == __NR_clone;

	waits_after_syscall(&current->waiter,
			    sr_isError(result) ? -(Long)sr_Err(result) : (Long)sr_Res(result));
	if (may_have_new_limit)
		plan_timeslice();
	if (number == __NR_prctl && arguments[0] == VKI_PR_SET_NAME)
		threads_check_name();
}

static void before_signal(ThreadId id, Int signal, Bool on_alternate_stack)
{
	threads_select(id);
	waits_interrupt(&current->waiter, signal);
	trace_interrupt(VG_(get_IP)(id));
	faults_note_signal(id, signal, on_alternate_stack);
	encoder.clock += KERNEL_ENTRY_TICKS;
}

static void after_signal(ThreadId id, Int signal)
{
	(void)signal;
	threads_select(id);
	faults_note_stack_pointer(VG_(get_SP)(id));
}

/* ---- Beginnings and ends */

static struct thread *add_thread(ThreadId id, ULong time)
{
	if (!threads[id])
		threads[id] = VG_(malloc)("thread", sizeof(struct thread));
	*threads[id] = (struct thread){
		.live = True,
		.encoder.clock = time,
		.waiter = { id, turns_add(pid, VG_(gettid)(), time),
			    .next_sample = time + options.sample_period },
	};
	thread_id_limit = later(thread_id_limit, id + 1);
	live_count++;
	return threads[id];
}

static void before_thread_creation(ThreadId parent, ThreadId child)
{
	if (parent == VG_INVALID_THREADID)
		return;
	threads_select(parent);
	latest_time(); /* remembers the id's last user */

	const UWord *clone_arguments = current->waiter.call.arguments;
	struct thread *thread = add_thread(child, encoder.clock);

	thread->parent_tid = current->tid;
	if (clone_arguments[0] & VKI_CLONE_CHILD_CLEARTID)
		thread->cleared_word = clone_arguments[3];
	VG_(strcpy)(thread->name, current->name);
	turns_note_start(encoder.clock);
}

static void thread_started(ThreadId id)
{
	threads_select(id);
	if (current->tid)
		return;
	current->waiter.slot->tid = current->tid = VG_(gettid)();
	send_start(pid, current->parent_tid);
}

static void thread_exiting(ThreadId id)
{
	struct clock_slot *slot = threads[id]->waiter.slot;

	threads_select(id);
	live_count--;
	if (current->tid) {
		waits_abandon(&current->waiter, later(encoder.clock, ending_time));
		trace_interrupt(VG_(get_IP)(id));
		trace_send();
		threads_check_name();
		encoder.clock = later(encoder.clock, ending_time) + KERNEL_ENTRY_TICKS;
		channel_send(
			&(struct message){ .type = MESSAGE_THREAD_EXIT, .time = encoder.clock },
			NULL, 0);
		turns_publish(slot, encoder.clock);
		wakes_announce_exit(slot, encoder.clock + 1, current->cleared_word, !live_count);
		clock_table->real_idle_since = host_clock(VKI_CLOCK_MONOTONIC);
		slot->state = SLOT_EXITING;
	} else {
		turns_remove(slot); /* clone has failed */
	}
	current->live = False;
	turns_pass();
}

void threads_process_ending(ThreadId id, Bool is_killed)
{
	threads_select(id);
	waits_interrupt(&current->waiter, 0);
	trace_interrupt(VG_(get_IP)(id));
	trace_send();
	ending_time = encoder.clock;

	struct message message = { .type = MESSAGE_PROCESS_ENDING,
				   .time = encoder.clock,
				   .address = VG_(get_IP)(id) };

	stacks_send_with(&message, id, message.address, is_killed && options.stack_size);
	if (!fatal_signal.type)
		fatal_signal = (struct message){ .type = MESSAGE_KILLED,
						 .time = message.time,
						 .killed = { message.address, message.tid, 0 } };
}

void threads_release_all(void)
{
	EACH_THREAD(thread)
		if (thread->live && thread != current)
			turns_ring(thread->waiter.slot);
}

void threads_process_killed(Int signal)
{
	fatal_signal.killed.signal = signal;
	if (fatal_signal.type)
		channel_send(&fatal_signal, NULL, 0);
}

void threads_before_exec(Bool traced)
{
	trace_send();
	channel_before_exec(later(latest_time(), last_stamp) + 2 * KERNEL_ENTRY_TICKS, traced);
	if (traced)
		return;
	current->waiter.slot->is_absent = True;
	turns_pass();
}

static void before_fork(ThreadId id)
{
	threads_select(id);
	child_slot = turns_add(pid, current->tid, encoder.clock);
}

static void in_forked_child(ThreadId id)
{
	const struct syscall *call = &current->waiter.call;
	UInt parent_pid = pid, parent_tid = current->tid;

	EACH_THREAD(thread)
		thread->live = thread == threads[id];
	live_count = 1;
	pid = current->tid = VG_(getpid)();
	current->cleared_word = 0;
	current->waiter.slot = child_slot;
	child_slot->pid = child_slot->tid = pid;
	child_slot = NULL;
	waits_set_vforked(call->number == __NR_clone && call->arguments[0] & VKI_CLONE_VFORK);
	encoder =
		(struct encoder){ .clock = later(encoder.clock, last_stamp) + STAMP_MARGIN_TICKS };
	last_stamp = encoder.clock;
	send_start(parent_pid, parent_tid);
	code_after_fork();
}

static void start_main_thread(void)
{
	pid = VG_(getpid)();
	encoder.clock = last_stamp = options.start_time;
	current = add_thread(1, encoder.clock);
	current->tid = pid;
	turns_remove_process(pid, current->waiter.slot);
	VG_(strncpy)(current->name, VG_(basename)(VG_(args_the_exename)), NAME_SIZE - 1);
	SYSTEM_CALL(__NR_prctl, VKI_PR_SET_NAME, (UWord)current->name);
	send_name(MESSAGE_EXEC);
}

void threads_init(void)
{
	threads = VG_(calloc)("threads", VG_N_THREADS, sizeof(struct thread *));
	start_main_thread();
	VG_(track_start_client_code)(before_running);
	VG_(track_stop_client_code)(after_running);
	VG_(track_pre_deliver_signal)(before_signal);
	VG_(track_post_deliver_signal)(after_signal);
	VG_(track_pre_thread_ll_create)(before_thread_creation);
	VG_(track_pre_thread_first_insn)(thread_started);
	VG_(track_pre_thread_ll_exit)(thread_exiting);
	VG_(needs_syscall_wrapper)(before_syscall, after_syscall);
	VG_(atfork)(before_fork, NULL, in_forked_child);
}
