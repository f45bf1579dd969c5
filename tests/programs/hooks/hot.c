/* Spends most of its time in the hooks of a tiny function. */
#include "../stacks/opaque.h"

static volatile long sink;

OPAQUE static void tick(void)
{
	sink++;
}

int main(void)
{
	while (sink < 300000)
		tick();
	return 0;
}
