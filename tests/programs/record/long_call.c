/* One call of `handle` sleeps for a second, computes for a second, and then sleeps for four more.
 * Other calls end meanwhile, on another thread: 50 quick ones in its first second, and a slow one
 * in its last. */
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((weak, noinline))

static volatile long sink;

KEPT void load_index(void)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do {
		for (int i = 0; i < 9999; i++)
			sink++;
		clock_gettime(CLOCK_MONOTONIC, &now);
	} while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec <
		 1000000000);
}

KEPT void handle(int is_long, useconds_t pause_us)
{
	usleep(pause_us);
	if (is_long) {
		load_index();
		sleep(4);
	}
	sink++;
}

KEPT void serve(int is_long, useconds_t pause_us)
{
	handle(is_long, pause_us);
	sink++;
}

static void *serve_others(void *unused)
{
	for (int i = 0; i < 50; i++)
		serve(0, 10000);
	usleep(4600000);
	serve(0, 600000);
	return unused;
}

int main(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, serve_others, NULL);
	serve(1, 1000000);
	return pthread_join(thread, NULL);
}
