/* churn execs|threads RATE: starts that many a second, and prints a line after each RATE of them.
 * churn mappings COUNT:     makes that many executable mappings, prints a line, and waits. */
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void *live_briefly(void *unused)
{
	usleep(100);
	return unused;
}

static void start_one(const char *kind)
{
	char *command[] = { "/bin/true", NULL };
	pthread_t thread;
	pid_t child;

	if (strcmp(kind, "threads") == 0 && pthread_create(&thread, NULL, live_briefly, NULL) == 0)
		pthread_join(thread, NULL);
	else if (posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0)
		waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
	long number = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
	struct timespec next;

	if (number <= 0)
		return 2;
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (strcmp(argv[1], "mappings") == 0) {
		/* Neighbours with the same protection would be merged. */
		for (long i = 0; i < number; i++) {
			if (mmap(NULL, 4096, PROT_EXEC | PROT_READ | (i % 2 ? PROT_WRITE : 0),
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
				return 1;
		}
		printf("%ld\n", number);
		return pause();
	}
	clock_gettime(CLOCK_MONOTONIC, &next);
	for (long count = 1;; count++) {
		start_one(argv[1]);
		if (count % number == 0)
			printf("%ld\n", count);
		next.tv_nsec += 1000000000 / number;
		next.tv_sec += next.tv_nsec / 1000000000;
		next.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
}
