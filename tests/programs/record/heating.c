/* One slow call through a pointer, during which another thread begins to call at a high rate. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static volatile int calls, is_over;

__attribute__((noipa)) void timed(unsigned microseconds)
{
	if (microseconds)
		usleep(microseconds);
	calls++;
}

static void (*volatile pointer)(unsigned) = timed;

static void *call_often(void *unused)
{
	usleep(200000);
	while (!is_over)
		timed(0);
	return unused;
}

int main(void)
{
	pthread_t thread;

	puts("ready");
	fflush(stdout);
	getchar();
	pthread_create(&thread, NULL, call_often, NULL);
	pointer(1500000);
	is_over = 1;
	return pthread_join(thread, NULL);
}
