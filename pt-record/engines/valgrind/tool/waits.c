/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/waits.h"

#include "common/framing/causes.h"
#include "pt-record/engines/valgrind/tool/channel.h"
#include "pt-record/engines/valgrind/tool/core.h"
#include "pt-record/engines/valgrind/tool/names.h"
#include "pt-record/engines/valgrind/tool/options.h"
#include "pt-record/engines/valgrind/tool/packets.h"
#include "pt-record/engines/valgrind/tool/stacks.h"
#include "pt-record/engines/valgrind/tool/timeouts.h"
#include "pt-record/engines/valgrind/tool/triggers.h"
#include "pt-record/engines/valgrind/tool/wakes.h"

/* From the edge of a system call to its context switch. More than an MTC period, so that the switch
 * falls within the call at every timer resolution. */
#define SWITCH_TICKS (400ULL * MODEL_TICKS_PER_NS)
#define WAKE_LATENCY (200ULL * MODEL_TICKS_PER_NS) /* from the wake-up to the switch */
#define YIELD_TICKS TICKS_PER_US
/* How far ahead of the other threads an untraced waker may put a thread. Real time outruns the
 * clocks of threads that compute. The woken thread must wait for them to catch up, which takes 20
 * times as long as its lead, so the lead is bounded. */
#define LEAD_OF_OUTSIDE (50000 * TICKS_PER_US)

/* Real times, in nanoseconds. */
#define RETRY_INTERVAL (5 * NS_PER_MS)
/* A shorter wait in a call on a file, with no disk read, is for a lock in the kernel. How long that
 * is held depends on the host's load. */
#define SHORTEST_FILE_WAIT (50 * NS_PER_MS)

enum {
	BYTES_PER_TICK = 2,
	USAGE_OF_THREAD = 1,
};

/* Of a call that may block. One that cannot stays in NOT_WAITING. */
enum wait_phase {
	NOT_WAITING,
	IN_KERNEL, /* set by begin_wait */
	BACK_FROM_KERNEL, /* set by waits_leave_kernel; end_wait then moves the clock on */
};

struct kernel_reading {
	ULong real_time, run_delay;
	ULong waits, switches, blocks_read; /* counts, from getrusage */
};

struct waiter {
	const struct thread *thread;
	struct syscall call;
	struct clock_reading last_reading;
	ULong wake_time; /* of the wake that the call has announced to others, or 0 */
	Bool has_told_recorder; /* a MESSAGE_BLOCKING awaits its MESSAGE_RESUMED */

	enum wait_phase phase;
	Bool keeps_lock;
	Bool has_returned; /* no signal took the thread out of the call */
	Bool was_overdue; /* it went on waiting after its timeout had passed in real time */
	struct outcome outcome;
	struct kernel_reading entered, left;
};

struct wait_end {
	ULong time; /* 0 if the thread did not wait */
	enum wait_cause cause; /* or 0 */
	UInt by_pid, by_tid;
};

static struct waiter *waiters[THREAD_ID_LIMIT];
static Bool is_vforked_child;

void waits_add_thread(const struct thread *thread)
{
	if (!waiters[thread->id])
		waiters[thread->id] = VG_(calloc)("waiter", 1, sizeof(struct waiter));
	*waiters[thread->id] = (struct waiter){ .thread = thread };
}

const struct syscall *waits_call(ThreadId id)
{
	return &waiters[id]->call;
}

Bool waits_is_waiting(ThreadId id)
{
	return waiters[id]->phase != NOT_WAITING;
}

void waits_set_vforked(Bool is_vforked)
{
	is_vforked_child = is_vforked;
}

/* Whether the thread takes turns. */
static Bool is_ordered(const struct waiter *waiter)
{
	return !is_vforked_child && !VG_(is_exiting)(waiter->thread->id);
}

/* ---- Telling pt-record */

static void tell_blocking(struct waiter *waiter)
{
	if (!waiter->has_told_recorder)
		stacks_send(MESSAGE_BLOCKING, waiter->thread->id, thread_clock + SWITCH_TICKS,
			    VG_(get_IP)(waiter->thread->id), options.sample_period != 0);
	waiter->has_told_recorder = True;
}

static void resume_after(struct waiter *waiter, struct wait_end end)
{
	ULong woken = later(end.time, thread_clock + SWITCH_TICKS + MODEL_TICKS_PER_NS);
	struct message message = { .type = MESSAGE_RESUMED,
				   .time = woken + WAKE_LATENCY,
				   .wakeup = { woken, end.cause, end.by_pid, end.by_tid } };

	trace_send();
	tell_blocking(waiter);
	waiter->has_told_recorder = False;
	selected->next_sample += message.time - (thread_clock + SWITCH_TICKS);
	thread_clock = message.time + SWITCH_TICKS;
	channel_send(&message, NULL, 0);
	turns_note_start(thread_clock);
	names_check();
}

/* ---- Turns */

static void await_turn(struct waiter *waiter, enum turn_kind kind)
{
	if (!is_ordered(waiter) || turns_is_due(waiter->thread->slot, kind))
		return;
	trace_send();
	core_unlock(waiter->thread->id);
	while (is_ordered(waiter) && !turns_await(waiter->thread->slot, kind, NEVER))
		continue;
	core_lock(waiter->thread->id);
	trace_select(waiter->thread->id);
}

/* The thread was stopped or hung, and the others went on without it. That shows as a wait. */
static void return_from_absence(struct waiter *waiter)
{
	ULong present = turns_earliest_present(waiter->thread->slot);

	waiter->thread->slot->is_absent = False;
	if (present <= thread_clock)
		return;
	trace_interrupt(VG_(get_IP)(waiter->thread->id));
	resume_after(waiter, (struct wait_end){ .time = present });
}

void waits_take_turn(ThreadId id, enum turn_kind kind)
{
	struct waiter *waiter = waiters[id];

	if (UNLIKELY(waiter->thread->slot->is_absent))
		return_from_absence(waiter);
	slot_publish(waiter->thread->slot, thread_clock);
	await_turn(waiter, kind);
}

/* ---- Going in */

void waits_before_syscall(ThreadId id, UInt number, const UWord *arguments)
{
	struct waiter *waiter = waiters[id];
	struct syscall *call = &waiter->call;

	thread_clock += number == __NR_sched_yield ? YIELD_TICKS : KERNEL_ENTRY_TICKS;
	syscall_classify(call, number, arguments);
	if (call->is_shared)
		waits_take_turn(id, TURN_EXACT);
	syscall_prepare(call, thread_clock, &waiter->last_reading);
	/* The wake is dated a tick later, so that the woken threads stay behind this one in the
	 * order of turns until it has confirmed the wake. */
	waiter->wake_time =
		wakes_announce(waiter->thread->slot, call, thread_clock + 1) ? thread_clock + 1 : 0;
	if ((waiter->wake_time && call->awaits != AWAITS_FUTEX) || number == __NR_exit_group)
		triggers_send_waking_goroutine(id);
}

static Bool can_wait_for_outside(const struct syscall *call)
{
	return call->blocking == MAY_BLOCK &&
	       (call->awaits == AWAITS_DESCRIPTORS || call->awaits == AWAITS_DISK ||
		call->awaits == AWAITS_RING || call->awaits == AWAITS_UNKNOWN);
}

static void begin_wait(struct waiter *waiter)
{
	const struct syscall *call = &waiter->call;
	struct clock_slot *slot = waiter->thread->slot;

	waiter->phase = IN_KERNEL;
	waiter->has_returned = waiter->was_overdue = waiter->keeps_lock = False;
	waiter->outcome = (struct outcome){ 0 };
	if (call->blocking != SELDOM_BLOCKS)
		tell_blocking(waiter);
	wakes_listen(slot, call);
	slot->hears_outside = can_wait_for_outside(call);
	slot->is_sure = call->blocking == SELDOM_BLOCKS;
	slot_begin_wait(slot, thread_clock, call->blocking == SURE_TO_BLOCK ? NEVER : thread_clock,
			call->deadline);
}

void waits_begin(ThreadId id)
{
	struct waiter *waiter = waiters[id];

	trace_send();
	if (waiter->call.blocking != NEVER_BLOCKS)
		begin_wait(waiter);
}

/* The run delay is costly to read, and changes only with a context switch. */
static struct kernel_reading read_kernel(const struct kernel_reading *earlier_reading,
					 Bool needs_run_delay)
{
	struct vki_rusage usage = { 0 };
	struct kernel_reading reading = *earlier_reading;

	SYSTEM_CALL(__NR_getrusage, USAGE_OF_THREAD, (UWord)&usage);
	reading.waits = usage.ru_nvcsw;
	reading.blocks_read = usage.ru_inblock;
	if (needs_run_delay && reading.switches != reading.waits + usage.ru_nivcsw) {
		reading.switches = reading.waits + usage.ru_nivcsw;
		reading.run_delay = host_run_delay();
	}
	reading.real_time = host_clock(VKI_CLOCK_MONOTONIC);
	return reading;
}

/* A futex wait or a sleep is ended by a traced thread, a timeout or a signal, so its real length
 * hardly matters. */
static Bool needs_exact_real_time(const struct syscall *call)
{
	return call->awaits != AWAITS_FUTEX && call->awaits != AWAITS_TIME;
}

void waits_enter_kernel(ThreadId id)
{
	struct waiter *waiter = waiters[id];

	if (waiter->phase == NOT_WAITING)
		return;
	if (waiter->call.blocking != SELDOM_BLOCKS)
		turns_pass();
	waiter->entered = read_kernel(&waiter->left, needs_exact_real_time(&waiter->call));
}

/* Unlike waits_begin, this does not send the trace, which would cost several times as much as most
 * of these calls do. */
void waits_begin_with_lock(ThreadId id)
{
	struct waiter *waiter = waiters[id];

	waiter->call.blocking = SELDOM_BLOCKS;
	begin_wait(waiter);
	waiter->keeps_lock = waiter->has_returned = True; /* no signal can cut it short */
	waits_enter_kernel(id);
}

/* ---- Coming out */

static Bool is_ignored(Int signal)
{
	vki_sigaction_fromK_t action = { 0 };

	SYSTEM_CALL(__NR_rt_sigaction, signal, 0, (UWord)&action, sizeof(vki_sigset_t));
	return action.ksa_handler == VKI_SIG_IGN ||
	       (action.ksa_handler == VKI_SIG_DFL &&
		(signal == VKI_SIGCHLD || signal == VKI_SIGCONT || signal == VKI_SIGURG ||
		 signal == VKI_SIGWINCH));
}

/* Valgrind blocks all signals here, so even those that the program ignores stay pending. */
static Bool has_pending_signal(const vki_sigset_t *blocked)
{
	vki_sigset_t pending = { 0 };

	SYSTEM_CALL(__NR_rt_sigpending, (UWord)&pending, sizeof(pending));
	for (UWord left = pending.sig[0] & ~blocked->sig[0]; left; left &= left - 1)
		if (!is_ignored(__builtin_ctzl(left) + 1))
			return True;
	return False;
}

/* The kernel's timeout has expired in real time, which outruns the clocks of threads that compute.
 * One of them may yet end the wait before its modelled deadline. So the thread goes on waiting
 * here, for that deadline or for whatever would have ended the call. */
static Long wait_overdue(struct waiter *waiter, Long result, const vki_sigset_t *blocked_signals)
{
	const struct syscall *call = &waiter->call;
	struct clock_slot *slot = waiter->thread->slot;
	ULong patience = call->awaits == AWAITS_DESCRIPTORS ? RETRY_INTERVAL : NEVER;

	slot_become_overdue(slot);
	while (is_ordered(waiter)) {
		Bool has_turn = turns_await(slot, TURN_EXACT, patience);
		Bool was_woken = has_turn && slot->due != NEVER;

		if (has_turn && !was_woken)
			break;
		waiter->was_overdue = True;
		if (was_woken && slot->futex_key && slot->wake.key == slot->futex_key)
			return 0;
		result = syscall_try_again(call, result);
		if (!syscall_has_timed_out(call, result))
			break;
		/* The program gets its timeout, which has passed on its own clock. */
		waiter->outcome.was_interrupted = has_pending_signal(blocked_signals);
		if (waiter->outcome.was_interrupted)
			break;
		if (was_woken)
			slot->due = NEVER;
	}
	return result;
}

Long waits_return(ThreadId id, Long result, const vki_sigset_t *blocked_signals)
{
	struct waiter *waiter = waiters[id];

	if (waiter->phase == NOT_WAITING)
		return result;
	waiter->has_returned = True;
	return syscall_has_timed_out(&waiter->call, result)
		       ? wait_overdue(waiter, result, blocked_signals)
		       : result;
}

void waits_leave_kernel(ThreadId id)
{
	struct waiter *waiter = waiters[id];

	/* A new thread may get here before the core has told of it. */
	if (!waiter || waiter->phase != IN_KERNEL)
		return;

	struct clock_slot *slot = waiter->thread->slot;
	ULong due = slot->due;

	waiter->phase = BACK_FROM_KERNEL;
	waiter->outcome.was_due = due != NEVER;
	slot_end_wait(slot, due != NEVER ? due : turns_earliest_present(slot));
	waiter->left = read_kernel(&waiter->entered, needs_exact_real_time(&waiter->call) &&
							     (!slot->wake.tid || due == NEVER ||
							      slot->wake.real_time));
}

static Bool find_cause(void *cause, const struct descriptor *descriptor, UInt events)
{
	(void)events;
	if (descriptor->kind == DESCRIPTOR_NETWORK)
		*(enum wait_cause *)cause = WAIT_NETWORK;
	if (descriptor->kind == DESCRIPTOR_TIMER)
		*(enum wait_cause *)cause = WAIT_TIMER;
	return True;
}

static enum wait_cause outside_cause(const struct waiter *waiter)
{
	const struct outcome *outcome = &waiter->outcome;
	enum wait_cause cause = 0;

	if (outcome->was_interrupted && (!outcome->has_result || outcome->result == -VKI_EINTR))
		return outcome->signal == VKI_SIGALRM ? WAIT_TIMER : 0;
	if (waiter->call.awaits == AWAITS_DISK ||
	    (waiter->call.awaits == AWAITS_UNKNOWN &&
	     waiter->left.blocks_read != waiter->entered.blocks_read))
		return WAIT_DISK;
	if (waiter->call.awaits == AWAITS_DESCRIPTORS)
		syscall_visit_ready(&waiter->call, outcome->result, find_cause, &cause);
	return cause;
}

/* The end of a wait whose wake went through an io_uring. Only the real time since the wake is
 * added: before it, the waker may have been computing, at Valgrind's slow pace. */
static ULong time_after_wake(const struct wake *wake, ULong real_end)
{
	return wake->time + (real_end - earlier(real_end, wake->real_time)) * MODEL_TICKS_PER_NS;
}

static struct wait_end find_outside_end(const struct waiter *waiter)
{
	const struct kernel_reading *entered = &waiter->entered, *left = &waiter->left;
	const struct syscall *call = &waiter->call;
	const struct wake *wake = &waiter->thread->slot->wake;
	ULong real = left->real_time - entered->real_time;
	struct wait_end end = { .cause = outside_cause(waiter) };

	real -= earlier(real, left->run_delay - entered->run_delay);
	if (call->blocking == SELDOM_BLOCKS && end.cause != WAIT_DISK && real < SHORTEST_FILE_WAIT)
		return (struct wait_end){ 0 };
	end.time = earlier(thread_clock + real * MODEL_TICKS_PER_NS, call->deadline);
	/* A long write that woke a traced reader may have slept until the reader made room. */
	if (waiter->was_overdue || (waiter->wake_time && call->moves_bytes))
		end.time = thread_clock;
	else if (wake->real_time && waiter->outcome.was_due)
		end.time = earlier(end.time, time_after_wake(wake, entered->real_time + real));
	else if (end.cause != WAIT_DISK && !waiter->keeps_lock)
		end.time = earlier(end.time,
				   turns_latest_present(waiter->thread->slot, left->real_time) +
					   (can_wait_for_outside(call) ? LEAD_OF_OUTSIDE : 0));
	end.time = later(end.time,
			 earlier(turns_earliest_present(waiter->thread->slot), call->deadline));
	return end;
}

static struct wait_end find_end(struct waiter *waiter)
{
	const struct syscall *call = &waiter->call;
	const struct outcome *outcome = &waiter->outcome;
	const struct wake *wake = &waiter->thread->slot->wake;

	if (wakes_is_cause(waiter->thread->slot, call, outcome))
		return (struct wait_end){ wake->time, WAIT_THREAD, wake->pid, wake->tid };
	if (outcome->has_result && !outcome->was_interrupted &&
	    syscall_has_timed_out(call, outcome->result)) {
		if (call->absolute_deadline.value)
			waiter->last_reading = call->absolute_deadline;
		return (struct wait_end){ .time = call->deadline, .cause = WAIT_TIMER };
	}
	if (waiter->left.waits == waiter->entered.waits && outcome->was_due)
		return (struct wait_end){ 0 };
	return find_outside_end(waiter);
}

static void end_wait(struct waiter *waiter, struct wait_end end)
{
	waiter->phase = NOT_WAITING;
	if (end.time)
		resume_after(waiter, end);
	else if (waiter->has_told_recorder)
		thread_clock +=
			2 * SWITCH_TICKS + WAKE_LATENCY; /* room for a switch it may record */
	waiter->has_told_recorder = False;
	waiter->thread->slot->is_absent = False;
	waiter->thread->slot->time = thread_clock;
}

void waits_after_syscall(ThreadId id, Long result)
{
	struct waiter *waiter = waiters[id];
	const struct syscall *call = &waiter->call;

	if (waiter->wake_time)
		wakes_confirm(waiter->thread->slot, call, waiter->wake_time, result);
	waiter->outcome.has_result = True;
	waiter->outcome.result = result;
	if (waiter->phase != NOT_WAITING && (!waiter->has_returned || VG_(is_exiting)(id)))
		return;
	if (waiter->phase != NOT_WAITING) {
		struct wait_end end = find_end(waiter);

		/* Only the slot gets the new time before the thread's turn. If its clock did too,
		 * code that another thread maps meanwhile would be stamped later than that. */
		waiter->thread->slot->time = later(end.time, thread_clock);
		if (end.time && end.cause != WAIT_THREAD)
			await_turn(waiter, TURN_WITH_LEAD);
		if (VG_(is_exiting)(id))
			return;
		end_wait(waiter, end);
	}
	if (call->wakes[0])
		thread_clock += KERNEL_ENTRY_TICKS;
	if (call->moves_bytes && result > 0)
		thread_clock += result / BYTES_PER_TICK;
	if (result >= 0)
		syscall_note_reading(call, thread_clock, &waiter->last_reading);
	if (result >= 0 || call->number == __NR_close)
		descriptors_after_syscall(call->number, call->arguments, result);
}

void waits_interrupt(ThreadId id, Int signal)
{
	struct waiter *waiter = waiters[id];

	if (waiter->phase == NOT_WAITING)
		return;
	waiter->outcome.was_interrupted = True;
	waiter->outcome.signal = signal;
	end_wait(waiter, find_end(waiter));
}

void waits_abandon(ThreadId id, ULong time)
{
	struct waiter *waiter = waiters[id];

	if (waiter->phase != NOT_WAITING)
		end_wait(waiter, (struct wait_end){ .time = time });
}
