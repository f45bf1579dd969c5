/* An inlined function that runs several times, and is still open when the program ends. */
#include <unistd.h>

static volatile int rounds = 5;

__attribute__((noinline)) static void count_down(void)
{
	if (--rounds == 0)
		_exit(0);
}

static inline __attribute__((always_inline)) void round_of_work(void)
{
	count_down();
	rounds += 0;
}

__attribute__((noinline)) static void work(void)
{
	round_of_work();
}

int main(void)
{
	for (;;)
		work();
}
