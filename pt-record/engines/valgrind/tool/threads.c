/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each thread has a clock of its own, as if it had a CPU to itself. With one clock for all, a busy
 * thread would seem to stall whenever another woke from a sleep. */
#include "pt-record/engines/valgrind/tool/tool.h"

#include <pub_tool_xarray.h>

#include <pub_tool_clientstate.h>
#include <pub_tool_libcfile.h>
#include <pub_tool_libcproc.h>
#include <pub_tool_threadstate.h>

enum {
	/* A system call or signal that cannot block. */
	KERNEL_ENTRY_TICKS = 100 * MODEL_TICKS_PER_NS,
	SWITCH_TICKS = 400 * MODEL_TICKS_PER_NS, /* from the edge of a system call to its switch */
	STAMP_MARGIN_TICKS = 4 * MODEL_TICKS_PER_NS,
	BLOCKS_BETWEEN_SENDS = 100000,
	NAME_SIZE = 16,
	USAGE_OF_THREAD = 1,
};

struct kernel_reading {
	ULong real_ns, waits, preemptions;
};

struct thread {
	Bool live;
	UInt tid, parent_tid;
	HChar name[NAME_SIZE];
	struct encoder encoder; /* while another thread is selected */
	ULong stamp_seen;
	ULong woken_at; /* by another thread, on that thread's clock */
	Addr futex;
	UInt futex_value;
	Bool in_kernel, left_kernel;
	struct kernel_reading entered, left;
};

extern ThreadId VG_(lwpid_to_vgtid)(Int tid);

static struct thread *threads, *current;
static ThreadId thread_id_limit;
static UInt pid;
static ULong last_stamp, ending_time, blocks_at_last_send;
static struct message obituary; /* sent if the process turns out to be ended by a signal */

/* NOLINTBEGIN(bugprone-macro-parentheses): `thread` is a name being declared */
#define EACH_THREAD(thread)                                                                 \
	for (struct thread *thread = threads; thread < threads + thread_id_limit; thread++) \
		if (thread->live)
/* NOLINTEND(bugprone-macro-parentheses) */

static ULong later(ULong a, ULong b)
{
	return a > b ? a : b;
}

static ULong clock_of(const struct thread *thread)
{
	return thread == current ? encoder.clock : thread->encoder.clock;
}

ULong threads_earliest_time(void)
{
	ULong earliest = encoder.clock;

	EACH_THREAD(thread)
		if (clock_of(thread) < earliest)
			earliest = clock_of(thread);
	return earliest;
}

/* Threads that have exited count too. */
static ULong latest_time(void)
{
	static ULong latest;

	for (ThreadId id = 0; id < thread_id_limit; id++)
		latest = later(latest, clock_of(&threads[id]));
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

void threads_select(ThreadId id)
{
	if (current == &threads[id])
		return;
	trace_send();
	current->encoder = encoder;
	current = &threads[id];
	encoder = current->encoder;
}

static void send_name(enum message_type type)
{
	struct message message = { .type = type, .time = encoder.clock };

	channel_send(&message, current->name, VG_(strlen)(current->name));
}

/* Another thread can change the name, through /proc, so it is asked for now and then. */
static void check_name(void)
{
	HChar name[NAME_SIZE] = "";

	system_call(__NR_prctl, VKI_PR_GET_NAME, (Long)name, 0, 0);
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

/* ---- Time in the kernel */

static struct kernel_reading read_kernel(Bool entering)
{
	struct vki_timespec now = { 0 };
	struct vki_rusage usage = { 0 };

	/* In this order, neither reading's own cost falls within the interval. */
	if (!entering)
		system_call(__NR_clock_gettime, VKI_CLOCK_MONOTONIC, (Long)&now, 0, 0);
	system_call(__NR_getrusage, USAGE_OF_THREAD, (Long)&usage, 0, 0);
	if (entering)
		system_call(__NR_clock_gettime, VKI_CLOCK_MONOTONIC, (Long)&now, 0, 0);
	return (struct kernel_reading){ now.tv_sec * 1000000000ULL + now.tv_nsec, usage.ru_nvcsw,
					usage.ru_nivcsw };
}

struct thread *threads_kernel_entered(void)
{
	struct thread *thread = &threads[VG_(lwpid_to_vgtid)(VG_(gettid)())];

	thread->entered = read_kernel(True);
	thread->in_kernel = True;
	thread->left_kernel = False;
	return thread;
}

void threads_kernel_left(struct thread *thread)
{
	thread->left = read_kernel(False);
	thread->left_kernel = True;
}

static void count_time_in_kernel(void)
{
	ULong since = encoder.clock;

	/* A signal takes the thread out of the system call by a long jump. */
	if (!current->left_kernel)
		threads_kernel_left(current);
	encoder.clock += (current->left.real_ns - current->entered.real_ns) * MODEL_TICKS_PER_NS;
	encoder.clock = later(encoder.clock, current->woken_at);
	current->in_kernel = False;
	current->futex = 0;

	Bool waited = current->left.waits != current->entered.waits;
	Bool preempted = current->left.preemptions != current->entered.preemptions;
	struct message message = { .type = MESSAGE_OFF_CPU,
				   .time = encoder.clock - SWITCH_TICKS,
				   .off_cpu = { since + SWITCH_TICKS, !waited } };

	if ((waited || preempted) && message.time > message.off_cpu.since) {
		channel_send(&message, NULL, 0);
		check_name();
	}
}

static void note_futex(const UWord *arguments)
{
	UInt operation = arguments[1] & ~(VKI_FUTEX_PRIVATE_FLAG | VKI_FUTEX_CLOCK_REALTIME);

	if (operation == VKI_FUTEX_WAIT || operation == VKI_FUTEX_WAIT_BITSET ||
	    operation == VKI_FUTEX_LOCK_PI) {
		current->futex = arguments[0];
		current->futex_value = arguments[2];
		return;
	}
	EACH_THREAD(thread)
		if (thread->futex == arguments[0])
			thread->woken_at = later(thread->woken_at, encoder.clock);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): Valgrind fixes the type */
static void before_syscall(ThreadId id, UInt number, UWord *arguments, UInt count)
{
	(void)count;
	threads_select(id);
	trace_enter_kernel();
	encoder.clock += KERNEL_ENTRY_TICKS;
	if (number == __NR_futex)
		note_futex(arguments);
	if (number == __NR_kill || number == __NR_tgkill)
		trace_send(); /* it may be SIGKILL */
}

/* NOLINTNEXTLINE(readability-non-const-parameter): Valgrind fixes the type */
static void after_syscall(ThreadId id, UInt number, UWord *arguments, UInt count, SysRes result)
{
	(void)count, (void)result;
	threads_select(id);
	channel_after_syscall();
	if (number == __NR_prctl && arguments[0] == VKI_PR_SET_NAME)
		check_name();
}

/* ---- Running */

static void before_signal(ThreadId id, Int signal, Bool on_alternate_stack)
{
	(void)signal, (void)on_alternate_stack;
	threads_select(id);
	trace_interrupt(VG_(get_IP)(id));
	encoder.clock += KERNEL_ENTRY_TICKS;
}

static void before_running(ThreadId id, ULong blocks)
{
	(void)blocks;
	threads_select(id);
	if (UNLIKELY(current->in_kernel))
		count_time_in_kernel();
	if (UNLIKELY(current->stamp_seen != last_stamp)) {
		current->stamp_seen = last_stamp;
		trace_synchronize(VG_(get_IP)(id), last_stamp + STAMP_MARGIN_TICKS);
	}
	trace_resume(VG_(get_IP)(id));
}

/* Keeps a snapshot of a busy thread recent. */
static void after_running(ThreadId id, ULong blocks)
{
	(void)id;
	if (blocks - blocks_at_last_send < BLOCKS_BETWEEN_SENDS)
		return;
	blocks_at_last_send = blocks;
	trace_send();
}

/* ---- Beginnings and ends */

static void before_thread_creation(ThreadId parent, ThreadId child)
{
	if (parent == VG_INVALID_THREADID)
		return;
	threads_select(parent);
	latest_time(); /* remembers the slot's last user */
	threads[child] = (struct thread){ .live = True,
					  .parent_tid = current->tid,
					  .encoder.clock = encoder.clock };
	VG_(strcpy)(threads[child].name, current->name);
	thread_id_limit = later(thread_id_limit, child + 1);
}

static void thread_started(ThreadId id)
{
	threads_select(id);
	if (current->tid)
		return;
	current->tid = VG_(gettid)();
	send_start(pid, current->parent_tid);
}

static void thread_exiting(ThreadId id)
{
	threads_select(id);
	if (current->tid) {
		trace_interrupt(VG_(get_IP)(id));
		trace_send();
		check_name();
		encoder.clock = later(encoder.clock, ending_time) + KERNEL_ENTRY_TICKS;
		channel_send(
			&(struct message){ .type = MESSAGE_THREAD_EXIT, .time = encoder.clock },
			NULL, 0);
	}
	current->live = False;
	/* pthread_join waits for the word that holds the thread's id to change. */
	EACH_THREAD(thread)
		if (thread->futex && thread->futex_value == current->tid)
			thread->woken_at = later(thread->woken_at, encoder.clock);
}

void threads_process_ending(ThreadId id)
{
	threads_select(id);
	if (current->in_kernel)
		count_time_in_kernel();
	trace_interrupt(VG_(get_IP)(id));
	trace_send();
	ending_time = encoder.clock;

	struct message message = { .type = MESSAGE_PROCESS_ENDING,
				   .time = encoder.clock,
				   .address = VG_(get_IP)(id) };

	channel_send(&message, NULL, 0);
	if (!obituary.type)
		obituary = (struct message){ .type = MESSAGE_KILLED,
					     .time = message.time,
					     .killed = { message.address, message.tid, 0 } };
}

void threads_process_killed(Int signal)
{
	obituary.killed.signal = signal;
	if (obituary.type)
		channel_send(&obituary, NULL, 0);
}

void threads_before_exec(Bool traced)
{
	trace_send();
	channel_before_exec(later(latest_time(), last_stamp) + 2 * KERNEL_ENTRY_TICKS, traced);
}

static void in_forked_child(ThreadId id)
{
	UInt parent_pid = pid, parent_tid = current->tid;

	for (ThreadId other = 0; other < thread_id_limit; other++)
		threads[other].live = other == id;
	pid = current->tid = VG_(getpid)();
	encoder =
		(struct encoder){ .clock = later(encoder.clock, last_stamp) + STAMP_MARGIN_TICKS };
	last_stamp = encoder.clock;
	send_start(parent_pid, parent_tid);
	code_after_fork();
}

static void start_main_thread(void)
{
	current = &threads[1];
	thread_id_limit = 2;
	pid = VG_(getpid)();
	*current = (struct thread){ .live = True, .tid = pid };
	encoder.clock = last_stamp = options.start_time;
	VG_(strncpy)(current->name, VG_(basename)(VG_(args_the_exename)), NAME_SIZE - 1);
	system_call(__NR_prctl, VKI_PR_SET_NAME, (Long)current->name, 0, 0);
	send_name(MESSAGE_EXEC);
}

void threads_init(void)
{
	threads = VG_(calloc)("threads", VG_N_THREADS, sizeof(*threads));
	start_main_thread();
	VG_(track_start_client_code)(before_running);
	VG_(track_stop_client_code)(after_running);
	VG_(track_pre_deliver_signal)(before_signal);
	VG_(track_pre_thread_ll_create)(before_thread_creation);
	VG_(track_pre_thread_first_insn)(thread_started);
	VG_(track_pre_thread_ll_exit)(thread_exiting);
	VG_(needs_syscall_wrapper)(before_syscall, after_syscall);
	VG_(atfork)(NULL, NULL, in_forked_child);
}
