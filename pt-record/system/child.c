#include "pt-record/system/child.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static void prepare_streams(const struct settings *settings)
{
	if (!settings->output)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (settings->stop_on_stdin_eof)
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
}

static _Noreturn void become_command(const struct child *child, int gate, const char *const *argv)
{
	char go;

	if (read(gate, &go, 1) == 1) {
		signal(SIGPIPE, SIG_DFL);
		signal(SIGXFSZ, SIG_DFL);
		sigprocmask(SIG_SETMASK, &child->signal_mask, NULL);
		execvp(argv[0], (char *const *)argv);
		send(gate, &errno, sizeof(errno), MSG_NOSIGNAL);
	}
	_exit(127);
}

int child_fork(struct error *err, struct child *child, const struct settings *settings,
	       const char *const *argv, char *variable, int kept_fd)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(err, "cannot start the command");

	AUTO(close_fd) int ours = ends[0], theirs = ends[1];
	pid_t pid = fork();

	if (pid < 0)
		return error_errno(err, "cannot start the command");
	if (pid == 0) {
		close(ours);
		prepare_streams(settings);
		if (variable)
			putenv(variable);
		if (kept_fd >= 0)
			fcntl(kept_fd, F_SETFD, 0);
		become_command(child, theirs, argv);
	}
	child->pid = pid;
	child->gate = take_fd(&ours);
	return 0;
}

int child_release(struct error *err, struct child *child)
{
	if (send(child->gate, "", 1, MSG_NOSIGNAL) != 1)
		return error_set(err, "the command was killed before it could start");
	child->released = true;
	return 0;
}

int child_await_exec(struct error *err, struct child *child, const char *command)
{
	int failure;

	if (read(child->gate, &failure, sizeof(failure)) != sizeof(failure))
		return 0;
	errno = failure;
	return error_errno(err, "cannot run %s", command);
}

void child_poll(struct child *child)
{
	if (child->pid && !child->ended)
		child->ended = waitpid(child->pid, &child->wait_status, WNOHANG) != 0;
}

int child_exit_status(const struct child *child)
{
	return WIFSIGNALED(child->wait_status) ? 128 + WTERMSIG(child->wait_status)
					       : WEXITSTATUS(child->wait_status);
}

void child_deinit(struct child *child)
{
	if (!child->pid)
		return;
	close(child->gate);
	if (!child->released)
		waitpid(child->pid, NULL, 0);
}
