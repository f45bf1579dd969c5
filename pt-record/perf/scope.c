#include "pt-record/perf/scope.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <x86intrin.h>

#include "common/util/hash.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/proc.h"

/* A busy process has new threads at every listing, but by the last listing they all inherit their
 * events. */
#define LISTING_LIMIT 4
#define SMALLEST_RING (16 * KIB)

int threads_visit(struct error *err, uint32_t pid,
		  int (*visit)(struct error *err, void *context, struct thread_id thread,
			       bool late),
		  void *context)
{
	AUTO(map_free) struct map seen = { 0 };

	for (size_t listing = 0, known = SIZE_MAX; listing < LISTING_LIMIT && seen.count != known;
	     listing++) {
		AUTO(array_free) id_list tids = { 0 };

		known = seen.count;
		if (proc_list_threads(err, pid, &tids) < 0)
			return -1;
		ARRAY_EACH(tid, &tids) {
			if (!map_get(&seen, *tid) &&
			    (map_put(err, &seen, *tid, 1) < 0 ||
			     visit(err, context, (struct thread_id){ pid, *tid }, listing > 0) < 0))
				return -1;
		}
	}
	return 0;
}

size_t threads_count(const id_list *pids)
{
	size_t count = 0;

	ARRAY_EACH(pid, pids) {
		AUTO(array_free) id_list tids = { 0 };
		struct error gone;

		proc_list_threads(&gone, *pid, &tids);
		count += tids.count;
	}
	return count ?: 1;
}

int scope_init(struct error *err, struct event_scope *scope)
{
	scope->traced_cgroup = scope->target_cgroup = -1;
	scope->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	scope->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (scope->poll_fd < 0 || scope->wake_fd < 0)
		return error_errno(err, "cannot wait on the rings");
	if (scope_wait_on(err, scope, scope->wake_fd) < 0)
		return -1;
	return kernel_online_cpus(err, &scope->cpus);
}

size_t scope_ring_size(const struct event_scope *scope, size_t usual)
{
	return scope->memory_is_scarce ? max_u64(usual / 4, SMALLEST_RING) : usual;
}

/* Edge-triggered, because an event whose thread has exited polls as hung up for ever. */
int scope_wait_on(struct error *err, const struct event_scope *scope, int fd)
{
	struct epoll_event wakes = { .events = EPOLLIN | EPOLLET };

	if (epoll_ctl(scope->poll_fd, EPOLL_CTL_ADD, fd, &wakes) < 0)
		return error_errno(err, "cannot wait on a ring");
	return 0;
}

int scope_open_event(const struct event_scope *scope, struct perf_event_attr *attributes,
		     uint32_t tid, uint32_t cpu, int leader)
{
	if (scope->uses_monotonic_clock) {
		attributes->use_clockid = 1;
		attributes->clockid = CLOCK_MONOTONIC;
	}
	if (tid != TRACED_THREADS && tid != TARGET_THREADS)
		return event_open(attributes, tid, cpu, leader);

	int cgroup = scope->records_everyone && tid == TRACED_THREADS ? scope->traced_cgroup
								      : scope->target_cgroup;

	attributes->inherit = attributes->remove_on_exec = 0;
	return cgroup < 0 ? event_open(attributes, ANY_THREAD, cpu, leader)
			  : event_open_in_cgroup(attributes, cgroup, cpu, leader);
}

void scope_wake(const struct event_scope *scope)
{
	eventfd_write(scope->wake_fd, 1);
}

void scope_clear_wakeups(const struct event_scope *scope)
{
	struct epoll_event woken[64];

	while (epoll_wait(scope->poll_fd, woken, COUNT_OF(woken), 0) == COUNT_OF(woken))
		continue;
}

uint64_t scope_now(const struct event_scope *scope)
{
	if (scope->uses_monotonic_clock)
		return clock_ns(CLOCK_MONOTONIC);
	return scope->clock.mult ? tsc_to_ns(&scope->clock, __rdtsc()) : 0;
}

void scope_free(struct event_scope *scope)
{
	array_free(&scope->cpus);
	array_free(&scope->left_out_cpus);
	followed_free(&scope->followed);
	map_free(&scope->stranger_times);
	close_fd(&scope->traced_cgroup);
	close_fd(&scope->target_cgroup);
	close_fd(&scope->poll_fd);
	close_fd(&scope->wake_fd);
}
