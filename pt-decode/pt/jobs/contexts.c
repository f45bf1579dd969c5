#include "pt-decode/pt/jobs/contexts.h"

/* Trace of an unknown thread can still be decoded if only one process has code. */
static struct process *process_of(const struct processes *processes,
				  const struct traced_thread *thread)
{
	struct process *only = NULL;

	if (thread->pid != UNKNOWN_ID)
		return (struct process *)map_get(&processes->by_pid, thread->pid);
	ARRAY_EACH(process, &processes->all) {
		if ((*process)->pid == UNKNOWN_ID || !(*process)->changes.count)
			continue;
		if (only)
			return NULL;
		only = *process;
	}
	return only;
}

/* Lowers `until` to the time when the space next changes. */
static int space_at(struct error *err, struct processes *processes, struct process *process,
		    uint64_t time, struct space **space, uint64_t *until)
{
	uint64_t change_time = UINT64_MAX;

	*space = NULL;
	if (process && process_space_at(err, processes, process, time, space, &change_time) < 0)
		return -1;
	*until = min_u64(*until, change_time);
	return 0;
}

static struct process *kernel_of(const struct processes *processes)
{
	return (struct process *)map_get(&processes->by_pid, UNKNOWN_ID);
}

int contexts_site(struct error *err, struct processes *processes,
		  const struct traced_thread *thread, uint64_t time, uint64_t address,
		  struct site *ret)
{
	struct process *process =
		is_kernel_address(address) ? kernel_of(processes) : process_of(processes, thread);
	struct space *space;
	uint64_t until = 0;

	if (space_at(err, processes, process, time, &space, &until) < 0)
		return -1;
	const struct mapping *mapping = space_find(space, address);

	if (mapping && image_load(err, mapping->image) < 0)
		return -1;
	*ret = mapping_site(mapping, address);
	return 0;
}

static size_t tenures_before(const struct cpu_history *cpu, uint64_t time)
{
	size_t low = 0, high = cpu->tenures.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (cpu->tenures.items[middle].time <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* A stream's jobs come in order, so what lies before this one is not needed again. */
static void forget_old_tenures(struct cpu_history *cpu, uint64_t time)
{
	size_t old = tenures_before(cpu, time);

	if (old-- < 2 || 2 * old < cpu->tenures.count)
		return;
	ARRAY_REMOVE(&cpu->tenures, 0, old);
}

static struct tenure tenure_at(const struct cpu_history *cpu, uint64_t time, uint64_t *until)
{
	size_t count = tenures_before(cpu, time);

	if (count < cpu->tenures.count)
		*until = cpu->tenures.items[count].time;
	return count ? cpu->tenures.items[count - 1]
		     : (struct tenure){ UINT64_MAX, cpu->unknown_thread };
}

/* Without a shared clock, a CPU's trace can be placed only if one thread had that CPU. */
static struct tenure only_tenure(const struct cpu_history *cpu)
{
	ARRAY_EACH(tenure, &cpu->tenures) {
		if (tenure->thread != cpu->tenures.items[0].thread)
			return (struct tenure){ 0, cpu->unknown_thread };
	}
	return (struct tenure){ 0, cpu->tenures.count ? cpu->tenures.items[0].thread
						      : cpu->unknown_thread };
}

int contexts_fill(struct error *err, struct job *job, const struct settings *settings,
		  struct threads *threads, struct processes *processes)
{
	const struct tsc_conversion *clock = &settings->info.tsc;
	bool has_times = settings_share_clock(settings) && job->first_tsc;
	uint64_t time = has_times ? tsc_to_ns(clock, job->first_tsc) : UINT64_MAX;
	uint64_t end =
		job->last_tsc == UINT64_MAX ? UINT64_MAX - 1 : tsc_to_ns(clock, job->last_tsc);
	struct traced_thread *owner = job->thread;
	struct cpu_history *cpu = NULL;

	if (!owner && threads_cpu(err, threads, job->cpu, &cpu) < 0)
		return -1;
	if (!owner && has_times)
		forget_old_tenures(cpu, time);
	for (uint64_t until = UINT64_MAX;; time = until, until = UINT64_MAX) {
		struct tenure tenure = { 0, owner };

		if (!owner)
			tenure = has_times ? tenure_at(cpu, time, &until) : only_tenure(cpu);
		struct context context = { ns_to_tsc(clock, time), tenure.thread, tenure.time, NULL,
					   NULL };

		if (space_at(err, processes, process_of(processes, context.thread), time,
			     &context.user, &until) < 0 ||
		    space_at(err, processes, kernel_of(processes), time, &context.kernel, &until) <
			    0 ||
		    ARRAY_PUSH(err, &job->contexts, context) < 0)
			return -1;
		space_retain(context.user);
		space_retain(context.kernel);
		if (until <= time || until > end)
			return 0;
	}
}
