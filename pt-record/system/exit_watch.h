/* Waits for the end of processes that are not our children. */
#pragma once

#include "common/util/array.h"

struct watched_process {
	uint32_t pid;
	int pidfd; /* or -1 */
};

/* Start with `poll_fd` at -1, then call exit_watch_init. */
struct exit_watch {
	int poll_fd; /* readable when one has ended */
	bool misses_none; /* with no pidfd, as before Linux 5.3, /proc is asked each time */
	ARRAY(struct watched_process) running;
};

int exit_watch_init(struct error *err, struct exit_watch *watch, bool misses_none);
int exit_watch_add(struct error *err, struct exit_watch *watch, uint32_t pid);
/* Takes one that has ended. `signal` is what ended it: 0 if none did, or if that cannot be had. */
bool exit_watch_next(struct exit_watch *watch, uint32_t *pid, uint32_t *signal);
void exit_watch_free(struct exit_watch *watch);
