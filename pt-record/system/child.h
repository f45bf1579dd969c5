/* The command that `run` starts. It is forked early and held, until all is ready to trace it. */
#pragma once

#include <signal.h>

#include "pt-record/settings/settings.h"

struct child {
	pid_t pid; /* 0 until it is forked */
	int gate; /* a socket that holds it, and then tells of a failed exec */
	sigset_t signal_mask; /* set by the caller: what the command should start with */
	bool released, ended;
	int wait_status;
};

/* The child will run `argv`, with `variable` (NAME=VALUE) set and `kept_fd` open, where given. */
int child_fork(struct error *err, struct child *child, const struct settings *settings,
	       const char *const *argv, char *variable, int kept_fd);
int child_release(struct error *err, struct child *child);
/* Returns once the exec has succeeded, or with the reason why it failed. */
int child_await_exec(struct error *err, struct child *child, const char *command);
/* Sets `ended` if the child has ended. */
void child_poll(struct child *child);
/* What a shell would report. */
int child_exit_status(const struct child *child);
/* Reaps a child that was never released. */
void child_deinit(struct child *child);
