/* longjmp, signal handlers and ucontext fibers. */
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

#include "probe.h"

static volatile int yes = 1;
static jmp_buf back;
static sigjmp_buf back_from_handler;

OPAQUE static void dive(int depth)
{
	if (depth > 1)
		dive(depth - 1);
	else if (yes)
		longjmp(back, 1);
	NO_TAIL_CALL();
}

OPAQUE static void jumps_in_a_loop(void)
{
	for (volatile int round = 0; round < 3; round++) {
		if (!setjmp(back))
			dive(5);
		probe("main;jumps_in_a_loop");
	}
}

/* Only the second frame has called setjmp. */
OPAQUE static void recursive(int depth)
{
	if (depth == 2) {
		if (setjmp(back)) {
			probe("main;recursive^2");
			return;
		}
	}
	if (depth < 5)
		recursive(depth + 1);
	else
		dive(1);
	probe("main;recursive");
}

/* NOLINTBEGIN(bugprone-signal-handler): the signals are raised at known points */
OPAQUE static void inner_handler(int number)
{
	(void)number;
	probe("main;raises;*;outer_handler;*;inner_handler");
}

OPAQUE static void outer_handler(int number)
{
	(void)number;
	raise(SIGUSR2);
	probe("main;raises;*;outer_handler");
}

OPAQUE static void escaping_handler(int number)
{
	(void)number;
	probe("main;escapes;faults;escaping_handler");
	siglongjmp(back_from_handler, 1);
}
/* NOLINTEND(bugprone-signal-handler) */

OPAQUE static void raises(void)
{
	static char other_stack[1 << 16];
	struct sigaction on_other_stack = { .sa_handler = inner_handler, .sa_flags = SA_ONSTACK };

	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGUSR2, &on_other_stack, NULL);
	signal(SIGUSR1, outer_handler);
	for (int round = 0; round < 2; round++) {
		raise(SIGUSR1);
		probe("main;raises");
	}
}

OPAQUE static void faults(void)
{
	if (yes)
		__asm__ volatile("ud2");
}

OPAQUE static void escapes(void)
{
	signal(SIGILL, escaping_handler);
	for (volatile int round = 0; round < 2; round++) {
		if (!sigsetjmp(back_from_handler, 1))
			faults();
		probe("main;escapes");
	}
}

static ucontext_t scheduler_context, fibers[3], *running;

OPAQUE static void yield(void)
{
	swapcontext(running, &scheduler_context);
	NO_TAIL_CALL();
}

OPAQUE static void waits(const char *stack)
{
	yield();
	probe(stack);
	NO_TAIL_CALL();
}

OPAQUE static void first_fiber(void)
{
	for (int round = 0; round < 3; round++)
		waits("first_fiber;waits");
}

OPAQUE static void second_fiber(void)
{
	for (int round = 0; round < 3; round++) {
		yield();
		probe("second_fiber");
	}
}

OPAQUE static void helper(void)
{
	waits("third_fiber;helper;waits");
	NO_TAIL_CALL();
}

OPAQUE static void third_fiber(void)
{
	for (int round = 0; round < 3; round++)
		helper();
}

OPAQUE static void schedules(void)
{
	static void (*const entries[])(void) = { first_fiber, second_fiber, third_fiber };
	static char stacks[3][1 << 16];

	for (volatile int i = 0; i < 3; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = sizeof(stacks[i]) };
		fibers[i].uc_link = &scheduler_context;
		makecontext(&fibers[i], entries[i], 0);
	}
	for (const char *volatile turn = "012210201120"; *turn; turn++) {
		running = &fibers[*turn - '0'];
		swapcontext(&scheduler_context, running);
		probe("main;schedules");
	}
}

int main(void)
{
	jumps_in_a_loop();
	recursive(yes);
	raises();
	escapes();
	schedules();
	probe("main");
	return 0;
}
