/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Tells when a thread enters the handler of a fault, and when it leaves it. A crash handler is one
 * that is never left, while Go, the JVM and garbage collectors leave theirs all the time. */
#include "pt-record/engines/valgrind/tool/tool.h"

#define RED_ZONE_SIZE 128

static Bool is_fault(Int signal)
{
	return signal == VKI_SIGSEGV || signal == VKI_SIGBUS || signal == VKI_SIGILL ||
	       signal == VKI_SIGFPE || signal == VKI_SIGABRT || signal == VKI_SIGTRAP ||
	       signal == VKI_SIGSYS;
}

void faults_note_stack_pointer(Addr stack_pointer)
{
	if (!encoder.handler_top ||
	    (stack_pointer >= encoder.handler_bottom && stack_pointer < encoder.handler_top))
		return;
	encoder.handler_top = 0;
	channel_send(&(struct message){ .type = MESSAGE_FAULT_HANDLED, .time = encoder.clock },
		     NULL, 0);
}

void faults_note_signal(ThreadId id, Int signal, Bool on_alternate_stack)
{
	struct message message = { .type = MESSAGE_FAULT,
				   .time = encoder.clock,
				   .fault = { VG_(get_IP)(id), signal } };

	if (!is_fault(signal))
		return;
	faults_note_stack_pointer(VG_(get_SP)(id));
	/* Crash handlers probe memory and abort, but it is the first fault that matters. */
	if (encoder.handler_top)
		return;
	encoder.handler_bottom = on_alternate_stack ? VG_(thread_get_altstack_min)(id) : 0;
	encoder.handler_top = on_alternate_stack
				      ? encoder.handler_bottom + VG_(thread_get_altstack_size)(id)
				      : VG_(get_SP)(id) - RED_ZONE_SIZE;
	trace_send();
	stacks_send_with(&message, id, message.fault.address,
			 options.stack_size && !options.sample_period);
}
