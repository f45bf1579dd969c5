#include "pt-record/perf/reach.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/resource.h>

#include "common/util/notice.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/cgroup.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/proc.h"

/* Beyond either limit, per-thread events cost more than they are worth. */
#define MOST_THREADS_TIMES_CPUS 512
#define MOST_CPUS 32

#define SCARCE_MEMORY_PER_CPU (768 * KIB)
#define MASK_SIZE 1024 /* bytes, for the most CPUs that Linux can have */
/* For the rings of each CPU, and for files. */
#define SPARE_DESCRIPTORS_PER_CPU 2
#define SPARE_DESCRIPTORS 32

struct cpu_mask {
	uint64_t words[MASK_SIZE / sizeof(uint64_t)];
};

static bool mask_has(const struct cpu_mask *mask, uint32_t cpu)
{
	return mask->words[cpu / 64] >> cpu % 64 & 1;
}

static void add_affinity(struct cpu_mask *mask, uint32_t tid)
{
	struct cpu_mask own;

	if (sched_getaffinity((pid_t)tid, sizeof(own), (cpu_set_t *)&own) < 0)
		return;
	for (size_t i = 0; i < COUNT_OF(own.words); i++)
		mask->words[i] |= own.words[i];
}

/* With no pids, the target is a command, which inherits our affinity. */
static struct cpu_mask affinity_of(const id_list *pids)
{
	struct cpu_mask mask = { 0 };

	if (!pids->count)
		add_affinity(&mask, 0);
	ARRAY_EACH(pid, pids) {
		AUTO(array_free) id_list tids = { 0 };
		struct error gone;

		proc_list_threads(&gone, *pid, &tids);
		ARRAY_EACH(tid, &tids)
			add_affinity(&mask, *tid);
	}
	return mask;
}

static int narrow_to_affinity(struct error *err, struct event_scope *scope, const id_list *pids)
{
	struct cpu_mask allowed = affinity_of(pids);
	AUTO(array_free) id_list online = scope->cpus;

	scope->cpus = (id_list){ 0 };
	ARRAY_EACH(cpu, &online) {
		id_list *list = mask_has(&allowed, *cpu) ? &scope->cpus : &scope->left_out_cpus;

		if (ARRAY_PUSH(err, list, *cpu) < 0)
			return -1;
	}
	return scope->cpus.count ? 0 : error_set(err, "the process has ended");
}

/* The event is never enabled. `cgroup` may be -1. */
static bool may_open_cpu_wide(const struct event_scope *scope, int cgroup)
{
	struct perf_event_attr idle = event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	uint32_t cpu = scope->cpus.items[0];
	AUTO(close_fd)
	int fd = cgroup < 0 ? event_open(&idle, ANY_THREAD, cpu, -1)
			    : event_open_in_cgroup(&idle, cgroup, cpu, -1);

	return fd >= 0;
}

static int reach_whole_cpus(struct error *err, struct event_scope *scope,
			    const struct settings *settings)
{
	ARRAY_EACH(cpu, &settings->cpus) {
		if (!id_list_has(&scope->cpus, *cpu))
			return error_usage(
				err,
				"--cpu: CPU %u is not online; see /sys/devices/system/cpu/online",
				*cpu);
	}
	if (!may_open_cpu_wide(scope, -1))
		return error_set(
			err,
			"recording whole CPUs is not permitted; run as root, or: sudo sysctl kernel.perf_event_paranoid=0");
	if (!proc_sees_all_processes())
		return error_set(
			err,
			"inside a container, other processes have no ids; record whole CPUs from the host");
	scope->is_cpu_wide = scope->records_everyone = true;
	scope->traced_cpus = settings->cpus.count ? &settings->cpus : NULL;
	if (!settings->cgroup)
		return 0;
	scope->traced_cgroup = cgroup_open(err, settings->cgroup);
	if (scope->traced_cgroup < 0)
		return -1;
	return may_open_cpu_wide(scope, scope->traced_cgroup)
		       ? 0
		       : error_set(
				 err,
				 "cgroup '%s' is not in the hierarchy that has the perf_event controller",
				 settings->cgroup);
}

static int choose_cpus_and_cgroups(struct error *err, struct event_scope *scope,
				   const struct settings *settings, const id_list *pids)
{
	bool is_crowded = threads_count(pids) * scope->cpus.count > MOST_THREADS_TIMES_CPUS;

	if (settings_record_cpus(settings) && reach_whole_cpus(err, scope, settings) < 0)
		return -1;
	if (!may_open_cpu_wide(scope, -1))
		return narrow_to_affinity(err, scope, pids);
	/* The kernel applies a filter of a file's addresses only to a thread's event. */
	if (settings->per_thread || settings->filters.count)
		return 0;
	if (!scope->records_everyone && (settings->full_execution || !pids->count ||
					 (!is_crowded && scope->cpus.count <= MOST_CPUS)))
		return 0;
	if (pids->count)
		scope->target_cgroup = cgroup_open_exclusive(pids);
	if (scope->target_cgroup >= 0 && !may_open_cpu_wide(scope, scope->target_cgroup))
		close(take_fd(&scope->target_cgroup));
	scope->is_cpu_wide |= scope->target_cgroup >= 0;
	return 0;
}

int reach_choose(struct error *err, struct event_scope *scope, const struct settings *settings,
		 const id_list *pids)
{
	uint64_t lockable = lockable_memory(scope->cpus.count);

	if (choose_cpus_and_cgroups(err, scope, settings, pids) < 0)
		return -1;
	scope->memory_is_ample = lockable == UINT64_MAX;
	scope->memory_is_scarce = lockable / scope->cpus.count < SCARCE_MEMORY_PER_CPU;
	return 0;
}

int reach_list_allowed_cpus(struct error *err, const struct event_scope *scope, const id_list *pids,
			    id_list *ret)
{
	struct cpu_mask allowed = affinity_of(pids);

	ARRAY_EACH(cpu, &scope->cpus) {
		if (mask_has(&allowed, *cpu) && ARRAY_PUSH(err, ret, *cpu) < 0)
			return -1;
	}
	return 0;
}

int reach_check_descriptors(struct error *err, const struct event_scope *scope, const id_list *pids,
			    size_t for_each_thread_and_cpu)
{
	size_t threads = threads_count(pids), cpus = scope->cpus.count;
	uint64_t needed = (threads * for_each_thread_and_cpu + SPARE_DESCRIPTORS_PER_CPU) * cpus +
			  SPARE_DESCRIPTORS;
	struct rlimit limit;

	if (!for_each_thread_and_cpu || getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
	    needed <= limit.rlim_cur)
		return 0;
	return error_set(
		err,
		"%zu threads on %zu CPUs need %" PRIu64 " descriptors, and the limit is %" PRIu64
		"; raise ulimit -Hn, %s",
		threads, cpus, needed, (uint64_t)limit.rlim_cur,
		"confine the target to fewer CPUs with taskset -a -p, or run as root, with the target in a cgroup of its own or with --all");
}

void reach_check_cgroup(struct event_scope *scope, const id_list *pids)
{
	if (scope->target_cgroup < 0 || scope->has_left_cgroup ||
	    !cgroup_was_left(scope->target_cgroup, pids->items[0]))
		return;
	scope->has_left_cgroup = true;
	ledger_lose(LOSS_UNTRACED, 1);
	notice("process %u has moved to another cgroup, where it is no longer traced; record again",
	       pids->items[0]);
}

void reach_check_affinity(struct event_scope *scope, const id_list *pids)
{
	if (!scope->left_out_cpus.count)
		return;

	struct cpu_mask allowed = affinity_of(pids);

	ARRAY_EACH(cpu, &scope->left_out_cpus) {
		if (!mask_has(&allowed, *cpu))
			continue;
		ledger_lose(LOSS_UNTRACED, 1);
		notice("the target may now run on CPU %u, where nothing is recorded because its affinity did not allow that at the start; record again, or as root",
		       *cpu);
		array_free(&scope->left_out_cpus);
		return;
	}
}
