/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/signals.h"

#include "pt-record/engines/valgrind/tool/channel.h"
#include "pt-record/engines/valgrind/tool/options.h"
#include "pt-record/engines/valgrind/tool/packets.h"
#include "pt-record/engines/valgrind/tool/stacks.h"
#include "pt-record/engines/valgrind/tool/threads.h"
#include "pt-record/engines/valgrind/tool/waits.h"

#define RED_ZONE_SIZE 128

/* The stack of the fault's handler that each thread is in. `top` is 0 if there is none. */
static struct handler {
	Addr bottom, top;
} handlers[THREAD_ID_LIMIT];

void signals_reset(ThreadId id)
{
	handlers[id].top = 0;
}

static Bool is_fault(Int signal)
{
	return signal == VKI_SIGSEGV || signal == VKI_SIGBUS || signal == VKI_SIGILL ||
	       signal == VKI_SIGFPE || signal == VKI_SIGABRT || signal == VKI_SIGTRAP ||
	       signal == VKI_SIGSYS;
}

void signals_note_stack_pointer(Addr stack_pointer)
{
	struct handler *handler = &handlers[selected->id];

	if (!handler->top || (stack_pointer >= handler->bottom && stack_pointer < handler->top))
		return;
	handler->top = 0;
	channel_send(&(struct message){ .type = MESSAGE_FAULT_HANDLED, .time = thread_clock }, NULL,
		     0);
}

static void report_fault(ThreadId id, Int signal, Bool on_alternate_stack)
{
	struct handler *handler = &handlers[id];
	struct message message = { .type = MESSAGE_FAULT,
				   .time = thread_clock,
				   .fault = { VG_(get_IP)(id), signal } };

	if (!is_fault(signal))
		return;
	signals_note_stack_pointer(VG_(get_SP)(id));
	/* Crash handlers probe memory and abort, but it is the first fault that matters. */
	if (handler->top)
		return;
	handler->bottom = on_alternate_stack ? VG_(thread_get_altstack_min)(id) : 0;
	handler->top = on_alternate_stack ? handler->bottom + VG_(thread_get_altstack_size)(id)
					  : VG_(get_SP)(id) - RED_ZONE_SIZE;
	trace_send();
	stacks_send_with(&message, id, message.fault.address,
			 options.stack_size && !options.sample_period);
}

static void before_signal(ThreadId id, Int signal, Bool on_alternate_stack)
{
	trace_select(id);
	waits_interrupt(id, signal);
	trace_interrupt(VG_(get_IP)(id));
	report_fault(id, signal, on_alternate_stack);
	thread_clock += KERNEL_ENTRY_TICKS;
}

static void after_signal(ThreadId id, Int signal)
{
	(void)signal;
	trace_select(id);
	signals_note_stack_pointer(VG_(get_SP)(id));
}

void signals_init(void)
{
	VG_(track_pre_deliver_signal)(before_signal);
	VG_(track_post_deliver_signal)(after_signal);
}
