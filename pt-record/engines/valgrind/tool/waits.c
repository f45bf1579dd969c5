/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/waits.h"

#include "common/framing/causes.h"

/* From the edge of a system call to its context switch. More than an MTC period, so that the switch
 * falls within the call at every timer resolution. */
#define SWITCH_TICKS (400ULL * MODEL_TICKS_PER_NS)
#define WAKE_LATENCY (200ULL * MODEL_TICKS_PER_NS) /* from the wake-up to the switch */
#define YIELD_TICKS TICKS_PER_US
/* The outside runs in real time, and so outruns threads that compute. They must catch up before a
 * thread that it woke goes on, which takes 20 times as long. This bounds that delay. */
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

struct wait_end {
	ULong time; /* 0 if the thread did not wait */
	enum wait_cause cause; /* or 0 */
	UInt by_pid, by_tid;
};

static Bool is_vforked_child;

void waits_set_vforked(Bool is_vforked)
{
	is_vforked_child = is_vforked;
}

static Bool is_ordered(const struct waiter *waiter)
{
	return !is_vforked_child && !VG_(is_exiting)(waiter->id);
}

/* ---- Telling pt-record */

static void tell_blocking(struct waiter *waiter)
{
	if (!waiter->has_told_recorder)
		stacks_send(MESSAGE_BLOCKING, waiter->id, encoder.clock + SWITCH_TICKS,
			    VG_(get_IP)(waiter->id), options.sample_period != 0);
	waiter->has_told_recorder = True;
}

static void resume_after(struct waiter *waiter, struct wait_end end)
{
	ULong woken = later(end.time, encoder.clock + SWITCH_TICKS + MODEL_TICKS_PER_NS);
	struct message message = { .type = MESSAGE_RESUMED,
				   .time = woken + WAKE_LATENCY,
				   .wakeup = { woken, end.cause, end.by_pid, end.by_tid } };

	trace_send();
	tell_blocking(waiter);
	waiter->has_told_recorder = False;
	waiter->next_sample += message.time - (encoder.clock + SWITCH_TICKS);
	encoder.clock = message.time + SWITCH_TICKS;
	channel_send(&message, NULL, 0);
	turns_note_start(encoder.clock);
	threads_check_name();
}

/* ---- Turns */

static void await_turn(struct waiter *waiter, enum turn_kind kind)
{
	if (!is_ordered(waiter) || turns_is_due(waiter->slot, kind))
		return;
	trace_send();
	core_unlock(waiter->id);
	while (is_ordered(waiter) && !turns_await(waiter->slot, kind, NEVER))
		continue;
	core_lock(waiter->id);
	threads_select(waiter->id);
}

/* The others went on without the thread while it was stopped. */
static void return_from_absence(struct waiter *waiter)
{
	ULong present = turns_earliest_present(waiter->slot);

	waiter->slot->is_absent = False;
	if (present <= encoder.clock)
		return;
	trace_interrupt(VG_(get_IP)(waiter->id));
	resume_after(waiter, (struct wait_end){ .time = present });
}

void waits_take_turn(struct waiter *waiter, enum turn_kind kind)
{
	if (UNLIKELY(waiter->slot->is_absent))
		return_from_absence(waiter);
	turns_publish(waiter->slot, encoder.clock);
	await_turn(waiter, kind);
}

/* ---- Going in */

void waits_before_syscall(struct waiter *waiter, UInt number, const UWord *arguments)
{
	struct syscall *call = &waiter->call;

	encoder.clock += number == __NR_sched_yield ? YIELD_TICKS : KERNEL_ENTRY_TICKS;
	syscall_classify(call, number, arguments);
	if (call->is_shared)
		waits_take_turn(waiter, TURN_EXACT);
	syscall_prepare(call, encoder.clock, &waiter->last_reading);
	/* A tick later, so that those it wakes wait for this thread to confirm it. */
	waiter->wake_time =
		wakes_announce(waiter->slot, call, encoder.clock + 1) ? encoder.clock + 1 : 0;
	if ((waiter->wake_time && call->awaits != AWAITS_FUTEX) || number == __NR_exit_group)
		triggers_send_waking_goroutine(waiter->id);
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
	struct clock_slot *slot = waiter->slot;

	waiter->is_in_wait = True;
	waiter->has_left = waiter->has_returned = waiter->was_overdue = waiter->keeps_lock = False;
	waiter->outcome = (struct outcome){ 0 };
	if (call->blocking != SELDOM_BLOCKS)
		tell_blocking(waiter);
	wakes_listen(slot, call);
	turns_publish(slot, encoder.clock);
	slot->since = encoder.clock;
	slot->real_since = host_clock(VKI_CLOCK_MONOTONIC);
	slot->hears_outside = can_wait_for_outside(call);
	slot->is_sure = call->blocking == SELDOM_BLOCKS;
	slot->due = call->blocking == SURE_TO_BLOCK ? NEVER : encoder.clock;
	slot->state = SLOT_WAITING;
	slot->time = call->deadline;
	clock_table->real_idle_since = slot->real_since;
}

void waits_begin(struct waiter *waiter)
{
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

/* Nothing outside ends the others, but for a signal. */
static Bool needs_exact_real_time(const struct syscall *call)
{
	return call->awaits != AWAITS_FUTEX && call->awaits != AWAITS_TIME;
}

void waits_enter_kernel(struct waiter *waiter)
{
	if (!waiter->is_in_wait)
		return;
	if (waiter->call.blocking != SELDOM_BLOCKS)
		turns_pass();
	waiter->entered = read_kernel(&waiter->left, needs_exact_real_time(&waiter->call));
}

/* To send the trace first would cost several times as much as most of these calls do. */
void waits_begin_with_lock(struct waiter *waiter)
{
	waiter->call.blocking = SELDOM_BLOCKS;
	begin_wait(waiter);
	waiter->keeps_lock = waiter->has_returned = True; /* no signal can cut it short */
	waits_enter_kernel(waiter);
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

/* Real time outruns that of threads that compute, so a timeout comes too early for them. The thread
 * goes on waiting here, for its deadline or for whatever would have ended the call. */
static Long wait_overdue(struct waiter *waiter, Long result, const vki_sigset_t *blocked_signals)
{
	const struct syscall *call = &waiter->call;
	struct clock_slot *slot = waiter->slot;
	ULong patience = call->awaits == AWAITS_DESCRIPTORS ? RETRY_INTERVAL : NEVER;

	slot->state = SLOT_OVERDUE;
	if (!slot->wake.tid)
		slot->due = NEVER;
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

Long waits_return(struct waiter *waiter, Long result, const vki_sigset_t *blocked_signals)
{
	if (!waiter->is_in_wait)
		return result;
	waiter->has_returned = True;
	return syscall_has_timed_out(&waiter->call, result)
		       ? wait_overdue(waiter, result, blocked_signals)
		       : result;
}

void waits_leave_kernel(struct waiter *waiter)
{
	struct clock_slot *slot = waiter->slot;

	if (!waiter->is_in_wait || waiter->has_left)
		return;

	ULong due = slot->due;

	waiter->has_left = True;
	waiter->outcome.was_due = due != NEVER;
	/* No later than the wait will turn out to have ended. */
	slot->time = earlier(slot->time, due != NEVER ? due : turns_earliest_present(slot));
	slot->state = SLOT_RUNNING;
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

/* Only the real time since the wake counts: before it, the waker may have computed, which is slow.
 */
static ULong time_after_wake(const struct wake *wake, ULong real_end)
{
	return wake->time + (real_end - earlier(real_end, wake->real_time)) * MODEL_TICKS_PER_NS;
}

static struct wait_end find_outside_end(const struct waiter *waiter)
{
	const struct kernel_reading *entered = &waiter->entered, *left = &waiter->left;
	const struct syscall *call = &waiter->call;
	const struct wake *wake = &waiter->slot->wake;
	ULong real = left->real_time - entered->real_time;
	struct wait_end end = { .cause = outside_cause(waiter) };

	real -= earlier(real, left->run_delay - entered->run_delay);
	if (call->blocking == SELDOM_BLOCKS && end.cause != WAIT_DISK && real < SHORTEST_FILE_WAIT)
		return (struct wait_end){ 0 };
	end.time = earlier(encoder.clock + real * MODEL_TICKS_PER_NS, call->deadline);
	/* A long write that woke a traced reader may have slept until the reader made room. */
	if (waiter->was_overdue || (waiter->wake_time && call->moves_bytes))
		end.time = encoder.clock;
	else if (wake->real_time && waiter->outcome.was_due)
		end.time = earlier(end.time, time_after_wake(wake, entered->real_time + real));
	else if (end.cause != WAIT_DISK && !waiter->keeps_lock)
		end.time = earlier(end.time,
				   turns_latest_present(waiter->slot, left->real_time) +
					   (can_wait_for_outside(call) ? LEAD_OF_OUTSIDE : 0));
	end.time = later(end.time, earlier(turns_earliest_present(waiter->slot), call->deadline));
	return end;
}

static struct wait_end find_end(struct waiter *waiter)
{
	const struct syscall *call = &waiter->call;
	const struct outcome *outcome = &waiter->outcome;
	const struct wake *wake = &waiter->slot->wake;

	if (wakes_is_cause(waiter->slot, call, outcome))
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
	waiter->is_in_wait = False;
	if (end.time)
		resume_after(waiter, end);
	else if (waiter->has_told_recorder)
		encoder.clock +=
			2 * SWITCH_TICKS + WAKE_LATENCY; /* room for a switch it may record */
	waiter->has_told_recorder = False;
	waiter->slot->is_absent = False;
	waiter->slot->time = encoder.clock;
}

void waits_after_syscall(struct waiter *waiter, Long result)
{
	const struct syscall *call = &waiter->call;

	if (waiter->wake_time)
		wakes_confirm(waiter->slot, call, waiter->wake_time, result);
	waiter->outcome.has_result = True;
	waiter->outcome.result = result;
	if (waiter->is_in_wait && (!waiter->has_returned || VG_(is_exiting)(waiter->id)))
		return;
	if (waiter->is_in_wait) {
		struct wait_end end = find_end(waiter);

		/* Its clock stays behind meanwhile, or new code would be dated after it. */
		waiter->slot->time = later(end.time, encoder.clock);
		if (end.time && end.cause != WAIT_THREAD)
			await_turn(waiter, TURN_WITH_LEAD);
		if (VG_(is_exiting)(waiter->id))
			return;
		end_wait(waiter, end);
	}
	if (call->wakes[0])
		encoder.clock += KERNEL_ENTRY_TICKS;
	if (call->moves_bytes && result > 0)
		encoder.clock += result / BYTES_PER_TICK;
	if (result >= 0)
		syscall_note_reading(call, encoder.clock, &waiter->last_reading);
	if (result >= 0 || call->number == __NR_close)
		descriptors_after_syscall(call->number, call->arguments, result);
}

void waits_interrupt(struct waiter *waiter, Int signal)
{
	if (!waiter->is_in_wait)
		return;
	waiter->outcome.was_interrupted = True;
	waiter->outcome.signal = signal;
	end_wait(waiter, find_end(waiter));
}

void waits_abandon(struct waiter *waiter, ULong time)
{
	if (waiter->is_in_wait)
		end_wait(waiter, (struct wait_end){ .time = time });
}
