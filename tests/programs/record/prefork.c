/* A master with two workers, of which the first has forked a third, and a child that runs `sleep`.
 * Each worker prints its pid, and calls `handle` at each SIGUSR1. The master ends with its input.
 *
 *     prefork guarded    the last worker makes itself untraceable
 *     prefork churn      the master also forks short-lived workers all the time */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../stacks/opaque.h"

static volatile long sink;

OPAQUE void handle(long pid)
{
	sink = pid;
}

static bool is_new_child(void)
{
	if (fork())
		return false;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return true;
}

static _Noreturn void work(const sigset_t *requests)
{
	dprintf(STDOUT_FILENO, "%d\n", getpid());
	for (int number;;) {
		sigwait(requests, &number);
		handle(getpid());
	}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	struct pollfd input = { STDIN_FILENO, POLLIN, 0 };
	sigset_t requests;
	int exec_done[2];

	signal(SIGCHLD, SIG_IGN);
	sigemptyset(&requests);
	sigaddset(&requests, SIGUSR1);
	sigprocmask(SIG_BLOCK, &requests, NULL);
	if (pipe2(exec_done, O_CLOEXEC) < 0)
		return 1;
	if (is_new_child())
		return execlp("sleep", "sleep", "600", NULL);
	close(exec_done[1]);
	if (read(exec_done[0], &(char){ 0 }, 1) < 0)
		return 1;
	if (is_new_child()) {
		is_new_child();
		work(&requests);
	}
	if (is_new_child()) {
		prctl(PR_SET_DUMPABLE, strcmp(mode, "guarded") != 0);
		work(&requests);
	}
	while (poll(&input, 1, strcmp(mode, "churn") == 0 ? 1 : -1) == 0) {
		if (is_new_child()) {
			usleep(10000);
			_exit(0);
		}
	}
}
