/* wakers CAUSE: waits for a byte of input. Then a new thread waits for the cause, beside an
 * innocent thread that is busy on the same CPU. Each thread prints its role and its id. */
#define _GNU_SOURCE 1
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TIMES 20
#define BLOCK 4096

static const char *cause;
static int sending = -1, receiving;
static atomic_int is_done;

static void check(int is_fine)
{
	if (!is_fine)
		abort();
}

static void announce(const char *role)
{
	dprintf(STDOUT_FILENO, "%s %d\n", role, gettid());
}

static void connect_over_loopback(void)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	sending = socket(AF_INET, SOCK_STREAM, 0);
	check(!bind(listener, (void *)&address, size) && !listen(listener, 1) &&
	      !getsockname(listener, (void *)&address, &size) &&
	      !connect(sending, (void *)&address, size));
	receiving = accept(listener, NULL, NULL);
}

static void read_from_disk(void)
{
	int file = open("blocks", O_RDONLY | O_DIRECT);
	void *block = aligned_alloc(BLOCK, BLOCK);

	check(pread(file, block, BLOCK, 0) == BLOCK);
	free(block);
	close(file);
}

static void *waiter(void *unused)
{
	char byte;

	announce("waiter");
	for (int i = 0; i < TIMES; i++) {
		if (strcmp(cause, "timer") == 0)
			usleep(3000);
		else if (strcmp(cause, "disk") == 0)
			read_from_disk();
		else if (strcmp(cause, "compute") == 0)
			for (volatile int turn = 0; turn < 4000000; turn++)
				continue;
		else
			check(read(receiving, &byte, 1) == 1);
	}
	return unused;
}

static void *innocent(void *unused)
{
	announce("innocent");
	while (!is_done)
		continue;
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t waiting, busy;
	cpu_set_t here;
	int ends[2];
	char byte;

	check(argc == 2 && !pipe(ends));
	cause = argv[1];
	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	sched_setaffinity(0, sizeof(here), &here);
	if (strcmp(cause, "pipe") == 0) {
		receiving = ends[0];
		sending = ends[1];
	} else if (strcmp(cause, "tcp") == 0) {
		connect_over_loopback();
	}
	announce("main");
	check(read(STDIN_FILENO, &byte, 1) == 1);
	pthread_create(&busy, NULL, innocent, NULL);
	pthread_create(&waiting, NULL, waiter, NULL);
	for (int i = 0; sending >= 0 && i < TIMES; i++) {
		usleep(10000);
		check(write(sending, "", 1) == 1);
	}
	pthread_join(waiting, NULL);
	is_done = 1;
	pthread_join(busy, NULL);
	return 0;
}
