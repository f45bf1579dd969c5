/* What the events of one recording have in common. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-record/settings/settings.h"

struct event_scope {
	id_list cpus;
	int poll_fd; /* an epoll, which all rings wake */
	int wake_fd;
	/* The engine sets one of these two before it opens events, or neither if time is unknown.
	 */
	struct tsc_conversion clock; /* of the kernel's default perf clock */
	bool uses_monotonic_clock;
	bool starts_at_exec; /* the target is a child that has not run its command yet */
	bool memory_is_ample; /* no limit on locked memory applies */
	bool memory_is_scarce; /* rings of sideband would take much of what may be locked */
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

/* At least 1. */
size_t threads_count(const id_list *pids);

int scope_init(struct error *err, struct event_scope *scope, bool starts_at_exec);
/* The size of a ring of records under a limit on locked memory: `usual`, or less if that is low. */
size_t scope_ring_size(const struct event_scope *scope, size_t usual);
/* Has `poll_fd` become readable each time that `fd` does. */
int scope_wait_on(struct error *err, const struct event_scope *scope, int fd);
/* As event_open, on the scope's clock. Events that share a ring must share that too. */
int scope_open_event(const struct event_scope *scope, struct perf_event_attr *attributes,
		     uint32_t tid, uint32_t cpu, int leader);
void scope_wake(const struct event_scope *scope);
void scope_clear_wakeups(const struct event_scope *scope);
/* On the events' clock; 0 if that cannot be read. */
uint64_t scope_now(const struct event_scope *scope);
void scope_free(struct event_scope *scope);
