/* Built with -fsplit-stack: each call of big() needs a new stack segment. */
#include "probe.h"

OPAQUE static void last(void)
{
	probe("main;ends_in_tail_call;last");
	NO_TAIL_CALL();
}

OPAQUE static void ends_in_tail_call(void)
{
	volatile char room[80000];

	room[0] = 0;
	last();
}

OPAQUE static void big(int depth)
{
	static const char *const stacks[] = { "main;big^3", "main;big^2", "main;big" };
	volatile char room[40000];

	room[0] = 0;
	if (depth)
		big(depth - 1);
	probe(stacks[depth]);
	NO_TAIL_CALL();
}

int main(void)
{
	for (volatile int round = 0; round < 2; round++) {
		big(2);
		ends_in_tail_call();
		probe("main");
	}
	return 0;
}
