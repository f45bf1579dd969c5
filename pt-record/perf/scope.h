/* What the events of one recording have in common. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-record/perf/followed.h"
#include "pt-record/settings/settings.h"

/* In a CPU-wide scope, these stand in for a thread's id. TRACED_THREADS is everything that is
 * traced. TARGET_THREADS is the narrowest set of threads that includes the target's. */
#define TRACED_THREADS (UNKNOWN_ID - 2)
#define TARGET_THREADS (UNKNOWN_ID - 3)

struct event_scope {
	/* reach.h chooses these. */
	id_list cpus; /* wherever the target may run */
	id_list left_out_cpus;
	const id_list *traced_cpus; /* those of --cpu; NULL for all */
	bool is_cpu_wide; /* the events belong to CPUs, and not to threads */
	bool records_everyone; /* if false, only the followed processes are recorded */
	int traced_cgroup, target_cgroup; /* or -1 */
	bool has_left_cgroup;
	/* By CPU: until when another process of the target's cgroup ran there. */
	struct map stranger_times;
	struct followed followed; /* only in a CPU-wide scope */

	int poll_fd; /* an epoll, which all rings wake */
	int wake_fd;
	/* The engine sets one of these two before it opens events, or neither if time is unknown.
	 */
	struct tsc_conversion clock; /* of the kernel's default perf clock */
	bool uses_monotonic_clock;
	bool starts_at_exec; /* the events belong to a child that has not run its command yet */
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

/* Starts with all CPUs. Call reach_choose next. */
int scope_init(struct error *err, struct event_scope *scope);

static inline bool scope_traces_cpu(const struct event_scope *scope, uint32_t cpu)
{
	return !scope->traced_cpus || id_list_has(scope->traced_cpus, cpu);
}

/* Whether the process is the target, or descends from it. */
static inline bool scope_follows(const struct event_scope *scope, uint32_t pid)
{
	return !scope->is_cpu_wide || followed_has(&scope->followed, pid);
}

static inline bool scope_records(const struct event_scope *scope, uint32_t pid)
{
	return scope->records_everyone || scope_follows(scope, pid);
}

/* The size of a ring of records under a limit on locked memory: `usual`, or less if that is low. */
size_t scope_ring_size(const struct event_scope *scope, size_t usual);
/* Makes `poll_fd` readable each time that `fd` becomes readable. */
int scope_wait_on(struct error *err, const struct event_scope *scope, int fd);
/* Like event_open, on the scope's clock. Events that share a ring must share their clock too. */
int scope_open_event(const struct event_scope *scope, struct perf_event_attr *attributes,
		     uint32_t tid, uint32_t cpu, int leader);
void scope_wake(const struct event_scope *scope);
void scope_clear_wakeups(const struct event_scope *scope);
/* On the events' clock; 0 if that cannot be read. */
uint64_t scope_now(const struct event_scope *scope);
void scope_free(struct event_scope *scope);
