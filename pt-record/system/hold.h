/* Keeps a new command from running past its trigger before the breakpoint is in place. */
#pragma once

#include "pt-record/system/child.h"

/* Releases the child under ptrace. From its exec on, it is stopped at each system call until
 * `may_go` returns 1 (or -1, to fail). Where ptrace is forbidden, the child is just released. */
int hold_child(struct error *err, struct child *child,
	       int (*may_go)(struct error *err, void *context), void *context);
