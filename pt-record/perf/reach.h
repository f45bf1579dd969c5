/* Chooses where a recording's events are opened.
 *
 * An event of a thread must be opened for each CPU, or its ring could not be shared with the
 * threads that inherit it. So descriptors grow as threads times CPUs, and the kernel walks through
 * all of a thread's events at each of its switches. Three things keep that down:
 *
 * - BPF needs no events of threads, since it filters in the kernel.
 * - A large target that has a cgroup to itself gets events on CPUs, within that cgroup. Without one
 *   they would take in the trace and the stacks of other tenants.
 * - Those who may not open such events leave out the CPUs on which the target may not run. */
#pragma once

#include "pt-record/perf/scope.h"

/* Fills in the scope's CPUs and cgroups, and how much memory there is for their rings. `pids` is
 * empty for a command that is not forked yet. */
int reach_choose(struct error *err, struct event_scope *scope, const struct settings *settings,
		 const id_list *pids);
/* Refuses a target for which there are too few descriptors. */
int reach_check_descriptors(struct error *err, const struct event_scope *scope, const id_list *pids,
			    size_t for_each_thread_and_cpu);
int reach_list_allowed_cpus(struct error *err, const struct event_scope *scope, const id_list *pids,
			    id_list *ret);
/* Each warns once: the first if the target has left its cgroup, the second if it may run on a CPU
 * that was left out. */
void reach_check_cgroup(struct event_scope *scope, const id_list *pids);
void reach_check_affinity(struct event_scope *scope, const id_list *pids);
