/* What the events of one recording have in common. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-record/settings/settings.h"

struct event_scope {
	id_list cpus;
	int poll_fd; /* an epoll, which all rings wake */
	int wake_fd;
	struct tsc_conversion clock; /* zeros until the caller sets it */
	bool starts_at_exec; /* the target is a child that has not run its command yet */
	bool memory_is_ample; /* no limit on locked memory applies */
};

struct thread_id {
	uint32_t pid, tid;
};

typedef ARRAY(struct thread_id) thread_list;

/* Calls `visit` once for each thread of the process, listing them again until none is new. A thread
 * that is `late` was born meanwhile, and may have inherited what `visit` gave its creator. */
int threads_visit(struct error *err, uint32_t pid,
		  int (*visit)(struct error *err, void *context, struct thread_id thread,
			       bool late),
		  void *context);

int scope_init(struct error *err, struct event_scope *scope, bool starts_at_exec);
/* Has `poll_fd` become readable each time that `fd` does. */
int scope_wait_on(struct error *err, const struct event_scope *scope, int fd);
void scope_wake(const struct event_scope *scope);
void scope_clear_wakeups(const struct event_scope *scope);
/* On the perf clock; 0 if that does not follow the TSC. */
uint64_t scope_now(const struct event_scope *scope);
void scope_free(struct event_scope *scope);
