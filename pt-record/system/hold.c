#include "pt-record/system/hold.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

/* The most system calls at which the child is stopped. A dynamic loader makes far fewer. */
#define STOP_LIMIT 50000
#define SYSCALL_STOP (SIGTRAP | 0x80)

/* False if the child has ended instead. */
static bool await_stop(struct child *child, int *status)
{
	while (waitpid(child->pid, status, 0) < 0) {
		if (errno != EINTR)
			return false;
	}
	if (WIFSTOPPED(*status))
		return true;
	child->ended = true;
	child->wait_status = *status;
	return false;
}

int hold_child(struct error *err, struct child *child,
	       int (*may_go)(struct error *err, void *context), void *context)
{
	bool is_held = ptrace(PTRACE_SEIZE, child->pid, 0,
			      PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) == 0;
	bool has_execed = false;
	int status;

	if (child_release(err, child) < 0)
		return -1;
	for (int stops = 0; is_held && await_stop(child, &status); stops++) {
		int event = status >> 16;
		long signal = event || WSTOPSIG(status) == SYSCALL_STOP ? 0 : WSTOPSIG(status);

		has_execed |= event == PTRACE_EVENT_EXEC;

		int verdict = has_execed ? may_go(err, context) : 0;

		if (verdict || stops == STOP_LIMIT || event == PTRACE_EVENT_STOP) {
			ptrace(PTRACE_DETACH, child->pid, 0, signal);
			return verdict < 0 ? -1 : 0;
		}
		ptrace(has_execed ? PTRACE_SYSCALL : PTRACE_CONT, child->pid, 0, signal);
	}
	return 0;
}
