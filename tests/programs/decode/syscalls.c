/* Makes the same system calls before and after it has had a thread, since a C library then takes
 * another way into the kernel. getppid marks each list's start and end. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void *rest(void *unused)
{
	return unused;
}

static int make_calls(void)
{
	struct timespec instant = { 0, 1 };
	int pair[2];
	char byte = 0;

	getppid();
	socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
	send(pair[0], "ab", 2, 0);
	poll(&(struct pollfd){ pair[1], POLLIN, 0 }, 1, 0);
	recv(pair[1], &byte, 1, 0);
	long moved = read(pair[1], &byte, 1) + write(pair[1], &byte, 1);

	nanosleep(&instant, NULL);
	waitpid(-1, NULL, WNOHANG);
	fsync(pair[0]);
	close(open("/dev/null", O_RDONLY));
	syscall(SYS_gettid);
	syscall(SYS_sched_yield);
	getppid();
	return moved != 2;
}

int main(void)
{
	pthread_t thread;

	return make_calls() || pthread_create(&thread, NULL, rest, NULL) ||
	       pthread_join(thread, NULL) || make_calls();
}
