/* Inlined functions around calls, and one that calls nothing. */
#include "probe.h"

#define INLINED static inline __attribute__((always_inline))

static volatile int sink, rounds = 50;

INLINED void inner(void)
{
	probe("main;real;outer;inner");
	sink++;
	probe("main;real;outer;inner");
	sink++;
}

INLINED void outer(void)
{
	inner();
	probe("main;real;outer");
	sink++;
}

INLINED void leaf_loop(void)
{
	for (int i = 0; i < rounds; i++)
		sink += i;
}

OPAQUE static void real(void)
{
	outer();
	leaf_loop();
	probe("main;real"); /* the line that is looked for */
	sink++;
}

int main(void)
{
	real();
	probe("main");
	return 0;
}
