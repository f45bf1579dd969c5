/* A fast timer's signal interrupts calls, returns and stubs wherever it finds them. */
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

#include "opaque.h"

static volatile sig_atomic_t ticks;
static volatile long sink;

OPAQUE static void on_tick(int number)
{
	ticks += number == SIGALRM;
}

OPAQUE static long leaf(const char *text)
{
	return strtol(text, NULL, 10);
}

OPAQUE static void step(int depth)
{
	if (depth)
		step(depth - 1);
	for (int i = 0; i < 500; i++)
		sink += i;
	sink += leaf("1");
}

int main(void)
{
	signal(SIGALRM, on_tick);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
	while (ticks < 20)
		step(2);
	signal(SIGALRM, SIG_IGN);
	return 0;
}
