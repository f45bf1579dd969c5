#include "pt-record/system/exit_watch.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "pt-record/system/proc.h"

int exit_watch_init(struct error *err, struct exit_watch *watch, bool misses_none)
{
	watch->misses_none = misses_none;
	watch->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	return watch->poll_fd < 0 ? error_errno(err, "cannot wait for processes") : 0;
}

int exit_watch_add(struct error *err, struct exit_watch *watch, uint32_t pid)
{
	AUTO(close_fd) int pidfd = pidfd_open((pid_t)pid, 0);
	struct epoll_event ended = { .events = EPOLLIN, .data.u32 = pid };

	if (pidfd < 0 && !watch->misses_none)
		return 0;
	if (pidfd >= 0 && epoll_ctl(watch->poll_fd, EPOLL_CTL_ADD, pidfd, &ended) < 0)
		return error_errno(err, "cannot wait for process %u", pid);
	if (ARRAY_PUSH(err, &watch->running, (struct watched_process){ pid, pidfd }) < 0)
		return -1;
	take_fd(&pidfd);
	return 0;
}

/* PIDFD_GET_INFO, which tells the status after the parent has reaped it, from Linux 6.15. */
static int reaped_exit_status(int pidfd)
{
	const uint64_t wants_exit = 1 << 3;
	struct {
		uint64_t mask, cgroup;
		uint32_t ids[11];
		int32_t exit_code;
	} info = { .mask = wants_exit };

	if (ioctl(pidfd, _IOWR(0xff, 11, info), &info) < 0 || !(info.mask & wants_exit))
		return -1;
	return info.exit_code;
}

static uint32_t ending_signal(const struct watched_process *process)
{
	int status = proc_zombie_status(process->pid);

	if (status < 0)
		status = reaped_exit_status(process->pidfd);
	return status >= 0 && WIFSIGNALED(status) ? (uint32_t)WTERMSIG(status) : 0;
}

bool exit_watch_next(struct exit_watch *watch, uint32_t *pid, uint32_t *signal)
{
	struct epoll_event ended = { 0 };

	if (!watch->running.count)
		return false;
	epoll_wait(watch->poll_fd, &ended, 1, 0);
	ARRAY_EACH(process, &watch->running) {
		if (process->pidfd >= 0 ? process->pid != ended.data.u32
					: proc_process_of_thread(process->pid) != UNKNOWN_ID)
			continue;
		*pid = process->pid;
		*signal = ending_signal(process);
		close_fd(&process->pidfd);
		*process = watch->running.items[--watch->running.count];
		return true;
	}
	return false;
}

void exit_watch_free(struct exit_watch *watch)
{
	ARRAY_EACH(process, &watch->running)
		close_fd(&process->pidfd);
	array_free(&watch->running);
	close_fd(&watch->poll_fd);
}
