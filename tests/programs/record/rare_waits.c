/* The main thread sleeps for each of the arguments, in milliseconds. Meanwhile two others pass a
 * byte to and fro on one CPU, and so have waits of all lengths up to some microseconds. */
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

static int pipes[2][2];

static void *pass_on(void *side)
{
	char byte;

	for (unsigned turn = 0; read(pipes[(intptr_t)side][0], &byte, 1) == 1; turn++) {
		for (volatile int i = 0; i < 1 << turn % 16; i++)
			continue;
		if (write(pipes[!side][1], &byte, 1) < 0)
			break;
	}
	return NULL;
}

int main(int count, char **words)
{
	pthread_t thread;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0 || pipe(pipes[0]) < 0 ||
	    pipe(pipes[1]) < 0 || write(pipes[0][1], "", 1) < 0)
		return 1;
	pthread_create(&thread, NULL, pass_on, (void *)0);
	pthread_create(&thread, NULL, pass_on, (void *)1);
	for (int i = 1; i < count; i++)
		usleep(1000 * strtol(words[i], NULL, 10));
	return 0;
}
