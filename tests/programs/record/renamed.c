/* usage: renamed [STORM]
 * A thread that is named after each job. It first renames itself STORM times, and ends as "idle".
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static sem_t done;

static inline __attribute__((always_inline)) void work(void)
{
	for (volatile long i = 0; i < 3000000; i++)
		continue;
	usleep(5000);
	__asm__ volatile("");
}

__attribute__((noipa)) void query(void)
{
	work();
}

__attribute__((noipa)) void compaction(void)
{
	work();
}

static void *serve(void *storm)
{
	prctl(PR_SET_NAME, "query");
	query();
	for (long i = 0; i < *(long *)storm; i++) {
		prctl(PR_SET_NAME, i % 2 ? "storm" : "gale");
		if (i % 200 == 0)
			usleep(500);
	}
	prctl(PR_SET_NAME, "compaction");
	compaction();
	prctl(PR_SET_NAME, "waker");
	usleep(20000);
	sem_post(&done);
	usleep(20000);
	prctl(PR_SET_NAME, "idle");
	usleep(1000);
	return NULL;
}

int main(int argc, char **argv)
{
	long storm = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	pthread_t thread;

	sem_init(&done, 0, 0);
	pthread_create(&thread, NULL, serve, &storm);
	sem_wait(&done);
	return pthread_join(thread, NULL);
}
