/* Waits in system calls that Valgrind takes to be quick, by the means that its argument names.
 *
 * `wait_for` waits. Where a second thread ends the wait, it does so in `wake_up`, after computing
 * for 4 ms. The program prints how long the wait took by its own clock, or only its part after
 * that computing. It exits with 77 if the kernel lacks the means. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define IS(name) (strcmp(means, name) == 0)
#define TIMER_NS 200000000

static const char *means;
static int ends[2], ring;
static struct io_uring_params layout;
static struct io_uring_sqe *requests;
static char *queues;
static _Atomic long start;

static long check(long result)
{
	if (result < 0) {
		perror(means);
		exit(1);
	}
	return result;
}

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void *map_ring(size_t size, off_t part)
{
	return (void *)check(
		(long)mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part));
}

static void open_ring(void)
{
	ring = (int)syscall(SYS_io_uring_setup, 1, &layout);
	if (ring < 0)
		exit(77);
	queues = map_ring(layout.sq_off.array + sizeof(unsigned), IORING_OFF_SQ_RING);
	requests = map_ring(sizeof(*requests), IORING_OFF_SQES);
}

/* The ring takes one request in its life. */
static long submit_and_wait(struct io_uring_sqe request)
{
	*requests = request;
	__atomic_store_n((unsigned *)(queues + layout.sq_off.tail), 1, __ATOMIC_RELEASE);
	return syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0);
}

static long transfer_by_ring(int opcode, int fd)
{
	static char byte;

	return submit_and_wait((struct io_uring_sqe){
		.opcode = (uint8_t)opcode, .fd = fd, .addr = (uintptr_t)&byte, .len = 1 });
}

static void lock(int fd, short type)
{
	check(fcntl(fd, F_OFD_SETLKW, &(struct flock){ .l_type = type }));
}

/* Closing it takes a second, since its peer never reads. */
static int lingering_socket(void)
{
	static char bytes[65536];
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int listener = (int)check(socket(AF_INET, SOCK_STREAM, 0));
	int fd = (int)check(socket(AF_INET, SOCK_STREAM, 0));

	check(bind(listener, (struct sockaddr *)&address, size));
	check(listen(listener, 1));
	check(getsockname(listener, (struct sockaddr *)&address, &size));
	check(connect(fd, (struct sockaddr *)&address, size));
	check(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 1 },
			 sizeof(struct linger)));
	while (send(fd, bytes, sizeof(bytes), MSG_DONTWAIT) > 0)
		continue;
	return fd;
}

KEPT void wait_for(void)
{
	struct __kernel_timespec limit = { .tv_nsec = TIMER_NS };
	char byte;

	if (IS("ring-timer"))
		check(submit_and_wait((struct io_uring_sqe){
			.opcode = IORING_OP_TIMEOUT, .addr = (uintptr_t)&limit, .len = 1 }));
	else if (IS("ring-read") || IS("ring-signal"))
		check(transfer_by_ring(IORING_OP_READ, ends[0]));
	else if (IS("ring-write"))
		check(read(ends[0], &byte, 1));
	else if (IS("lock"))
		lock(ends[0], F_WRLCK);
	else if (IS("close"))
		check(close(ends[0]));
	else
		check(dup2(STDERR_FILENO, ends[0]));
}

/* A millisecond of modelled time is 31,250 pauses, which write next to no trace. */
KEPT void *wake_up(void *unused)
{
	for (long i = 0; i < 4L * 31250; i++)
		__builtin_ia32_pause();
	start = now();
	if (IS("lock"))
		lock(ends[1], F_UNLCK);
	else if (IS("ring-write"))
		check(transfer_by_ring(IORING_OP_WRITE, ends[1]));
	else
		check(write(ends[1], "", 1));
	return unused;
}

static void on_signal(int number)
{
	(void)number;
}

static void prepare(void)
{
	if (strncmp(means, "ring", 4) == 0) {
		open_ring();
		check(pipe(ends));
	} else if (IS("lock")) {
		ends[0] = (int)check(creat("lock", 0600));
		ends[1] = (int)check(creat("lock", 0600));
		lock(ends[1], F_WRLCK);
	} else {
		ends[0] = lingering_socket();
	}
	if (IS("ring-signal")) {
		check(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_signal }, NULL));
		check(setitimer(
			ITIMER_REAL,
			&(struct itimerval){ { 0, TIMER_NS / 1000 }, { 0, TIMER_NS / 1000 } },
			NULL));
	}
}

int main(int argc, char **argv)
{
	pthread_t waker;

	if (argc != 2)
		return 2;
	means = argv[1];
	prepare();

	int has_waker = IS("ring-read") || IS("ring-write") || IS("lock");

	start = now();
	if (has_waker)
		pthread_create(&waker, NULL, wake_up, NULL);
	wait_for();
	printf("%ld\n", now() - start);
	return has_waker ? pthread_join(waker, NULL) : 0;
}
