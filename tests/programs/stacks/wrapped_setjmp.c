/* sigsetjmp as musl has it: a wrapper that has long returned when longjmp enters it again. */
#include <setjmp.h>
#include <signal.h>

#include "probe.h"

static volatile int yes = 1;
static sigjmp_buf back, inner_back;

OPAQUE static void dive(int depth, sigjmp_buf target)
{
	if (depth > 1)
		dive(depth - 1, target);
	else if (yes)
		siglongjmp(target, 1);
	NO_TAIL_CALL();
}

OPAQUE static void loops(void)
{
	for (volatile int round = 0; round < 3; round++) {
		if (!sigsetjmp(back, 1))
			dive(4, back);
		probe("main;loops");
	}
}

OPAQUE static void inner(void)
{
	if (!sigsetjmp(inner_back, 1))
		dive(2, inner_back);
	probe("main;outer;inner");
	dive(2, back);
	NO_TAIL_CALL();
}

OPAQUE static void outer(void)
{
	if (!sigsetjmp(back, 1))
		inner();
	probe("main;outer");
	NO_TAIL_CALL();
}

/* Only the second frame has called sigsetjmp. */
OPAQUE static void recursive(int depth)
{
	if (depth == 2) {
		if (sigsetjmp(back, 1)) {
			probe("main;recursive^2");
			return;
		}
	}
	if (depth < 5)
		recursive(depth + 1);
	else
		dive(1, back);
	NO_TAIL_CALL();
}

OPAQUE static void on_signal(int number)
{
	dive(number - SIGUSR1 + 1, back);
	NO_TAIL_CALL();
}

OPAQUE static void leaves_handler(void)
{
	signal(SIGUSR1, on_signal);
	if (!sigsetjmp(back, 1))
		raise(SIGUSR1);
	probe("main;leaves_handler");
	NO_TAIL_CALL();
}

int main(void)
{
	loops();
	outer();
	recursive(1);
	leaves_handler();
	probe("main");
	return 0;
}
