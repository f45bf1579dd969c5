/* Makes as many irregular calls as its argument says, then prints "done". With a second argument
 * it goes on, slowly, until a signal ends it. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static unsigned state = 1;

static void left(void)
{
	state += 7;
}

static void right(void)
{
	state ^= 0x55;
}

static void step(void)
{
	state = state * 1103515245 + 12345;
	(state >> 16 & 1 ? left : right)();
}

int main(int argc, char **argv)
{
	for (long count = strtol(argv[1], NULL, 10); count > 0; count--)
		step();
	puts("done");
	fflush(stdout);
	for (int count = 0; argc > 2 && count < 30000; count++) {
		step();
		usleep(10000);
	}
	return 0;
}
