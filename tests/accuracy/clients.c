/*
 * Sends a generated service the jobs of its schedule, from a process that is not recorded.
 *
 *	clients PORT CONNECTIONS PAUSE_US CONNECTS_EARLY SCHEDULE
 *
 * Port 0 is the Unix socket. It starts when it has read a byte, and ends with a `sent` line for
 * each job.
 */
#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/accuracy/jobs.h"

static int sockets[MAX_CONNECTIONS];
static uint64_t before[MAX_JOBS], after[MAX_JOBS];

uint64_t now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000UL + time.tv_nsec;
}

static void connect_all(unsigned port, unsigned count)
{
	struct sockaddr_in tcp = { .sin_family = AF_INET,
				   .sin_port = htons(port),
				   .sin_addr = { htonl(INADDR_LOOPBACK) } };
	struct sockaddr_un local = { AF_UNIX, SOCKET_PATH };
	struct sockaddr *address = port ? (void *)&tcp : (void *)&local;

	for (unsigned i = 0; i < count; i++) {
		sockets[i] = socket(address->sa_family, SOCK_STREAM, 0);
		if (sockets[i] < 0 ||
		    connect(sockets[i], address, port ? sizeof(tcp) : sizeof(local)) != 0)
			err(1, "connect");
	}
}

static void await_byte(int fd)
{
	char byte;
	if (read(fd, &byte, 1) != 1)
		errx(1, "the other side has gone");
}

static void send_all(const char *schedule, unsigned connections, unsigned pause_us)
{
	unsigned count = 0;

	for (uint32_t id = 0; schedule[id]; id++) {
		if (schedule[id] == ' ') {
			NAP(pause_us);
			continue;
		}
		int fd = sockets[count++ % connections];
		if (count > connections)
			await_byte(fd);
		before[id] = now();
		if (write(fd, &id, sizeof(id)) != sizeof(id))
			err(1, "write");
		after[id] = now();
	}
	for (unsigned i = 0; i < connections && i < count; i++)
		await_byte(sockets[i]);
}

int main(int argc, char **argv)
{
	if (argc != 6)
		errx(2, "wrong usage");
	unsigned port = strtoul(argv[1], NULL, 10), connections = strtoul(argv[2], NULL, 10);
	bool is_early = argv[4][0] == '1';
	if (!connections || connections > MAX_CONNECTIONS || strlen(argv[5]) > MAX_JOBS)
		errx(2, "wrong number of connections or jobs");

	/* A server that it wakes must not keep it from sending the requests that are to wait. */
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 });
	if (is_early)
		connect_all(port, connections);
	await_byte(0);
	if (!is_early)
		connect_all(port, connections);
	send_all(argv[5], connections, strtoul(argv[3], NULL, 10));
	for (unsigned id = 0; id < MAX_JOBS; id++)
		if (after[id])
			printf("sent %u %" PRIu64 " %" PRIu64 "\n", id, before[id], after[id]);
	return 0;
}
