/* Does a little of all that perf's options tell apart, for the given milliseconds of CPU time in
 * each place: it computes in two functions, in a thread and in a child, takes page faults, and
 * sleeps. Build it with -O0, so that every function has a frame. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096

static long milliseconds;
static volatile long sink;

static long cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

#define SPIN(shares)                                                                     \
	for (long end = cpu_time() + (shares)*milliseconds * 1000000; cpu_time() < end;) \
		for (int i = 0; i < 20000; i++)                                          \
	sink++

static void light(void)
{
	SPIN(1);
}

static void heavy(void)
{
	SPIN(2);
}

static void *in_thread(void *unused)
{
	light();
	return unused;
}

static void in_child(void)
{
	light();
	_exit(0);
}

static void touch_pages(long count)
{
	char *pages = mmap(NULL, count * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long i = 0; pages != MAP_FAILED && i < count; i++)
		pages[i * PAGE] = 1;
}

static void nap(void)
{
	usleep(milliseconds * 1000);
}

static void serve(void)
{
	heavy();
	touch_pages(200);
	nap();
}

int main(int argc, char **argv)
{
	pthread_t thread;

	milliseconds = argc > 1 ? strtol(argv[1], NULL, 10) : 4;
	if (fork() == 0)
		in_child();
	pthread_create(&thread, NULL, in_thread, NULL);
	serve();
	pthread_join(thread, NULL);
	wait(NULL);
	return 0;
}
