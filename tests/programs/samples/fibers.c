/* Two fibers call handle() by turns on one thread. One call computes, yields for a while, and
 * computes again; meanwhile the other fiber's calls keep the thread busy. It prints "NAME NS" for
 * that call and two of its parts. */
#include <stdbool.h>
#include <stdio.h>
#include <time.h>
#include <ucontext.h>

#define FUNCTION __attribute__((noinline))
#define MS 1000000L
#define STACK_SIZE 65536

static ucontext_t scheduler, fibers[2];
static char stacks[2][STACK_SIZE];
static volatile long sink;
static bool is_done;
static long parked_for, after_took;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(long length)
{
	for (long end = now() + length; now() < end;) {
		for (int i = 0; i < 10000; i++)
			sink++;
	}
}

FUNCTION static void innocent(void)
{
	spin(2 * MS);
}

FUNCTION static void before(void)
{
	spin(30 * MS);
}

FUNCTION static void after(void)
{
	spin(200 * MS);
}

FUNCTION void handle(bool is_slow);
FUNCTION void handle(bool is_slow)
{
	if (is_slow) {
		before();

		long parked_at = now();

		swapcontext(&fibers[0], &scheduler);
		parked_for = now() - parked_at;
		after();
		after_took = now() - parked_at - parked_for;
	} else {
		innocent();
	}
	sink++;
}

static void slow_fiber(void)
{
	long start = now();

	handle(true);
	printf("slow %ld parked %ld after %ld\n", now() - start, parked_for, after_took);
	is_done = true;
}

static void busy_fiber(void)
{
	for (;;) {
		for (int i = 0; i < 150; i++)
			handle(false);
		swapcontext(&fibers[1], &scheduler);
	}
}

int main(void)
{
	for (int i = 0; i < 2; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = STACK_SIZE };
		fibers[i].uc_link = &scheduler;
		makecontext(&fibers[i], i ? busy_fiber : slow_fiber, 0);
	}
	for (int turn = 1; !is_done; turn++)
		swapcontext(&scheduler, &fibers[turn % 2]);
	return 0;
}
