#include "pt-decode/pt/jobs/contexts.h"

#include "common/util/sort.h"
#include "pt-decode/sideband/thread_code.h"

static size_t intervals_before(const struct cpu_history *cpu, uint64_t time)
{
	return BISECT(i, 0, cpu->intervals.count, cpu->intervals.items[i].time <= time);
}

/* A stream's jobs come in order, so what lies before this one is not needed again. */
static void forget_old_intervals(struct cpu_history *cpu, uint64_t time)
{
	size_t old = intervals_before(cpu, time);

	if (old-- < 2 || 2 * old < cpu->intervals.count)
		return;
	ARRAY_REMOVE(&cpu->intervals, 0, old);
}

static struct on_cpu_interval interval_at(const struct cpu_history *cpu, uint64_t time,
					  uint64_t *until)
{
	size_t count = intervals_before(cpu, time);

	if (count < cpu->intervals.count)
		*until = cpu->intervals.items[count].time;
	return count ? cpu->intervals.items[count - 1]
		     : (struct on_cpu_interval){ UINT64_MAX, cpu->unknown_thread };
}

/* Without a shared clock, a CPU's trace can be given to a thread only if no other thread ran on
 * that CPU. */
static struct on_cpu_interval only_interval(const struct cpu_history *cpu)
{
	ARRAY_EACH(interval, &cpu->intervals) {
		if (interval->thread != cpu->intervals.items[0].thread)
			return (struct on_cpu_interval){ 0, cpu->unknown_thread };
	}
	return (struct on_cpu_interval){ 0, cpu->intervals.count ? cpu->intervals.items[0].thread
								 : cpu->unknown_thread };
}

int contexts_fill(struct error *err, struct job *job, const struct settings *settings,
		  struct threads *threads, struct processes *processes)
{
	const struct tsc_conversion *clock = &settings->info.tsc;
	bool has_times = settings_share_clock(settings) && job->input.first_tsc;
	uint64_t time = has_times ? tsc_to_ns(clock, job->input.first_tsc) : UINT64_MAX;
	uint64_t end = job->input.last_tsc == UINT64_MAX ? UINT64_MAX - 1
							 : tsc_to_ns(clock, job->input.last_tsc);
	struct traced_thread *owner = job->order.thread;
	struct cpu_history *cpu = NULL;

	if (!owner && threads_cpu(err, threads, job->input.cpu, &cpu) < 0)
		return -1;
	if (!owner && has_times)
		forget_old_intervals(cpu, time);
	for (uint64_t until = UINT64_MAX;; time = until, until = UINT64_MAX) {
		struct on_cpu_interval interval = { 0, owner };

		if (!owner)
			interval = has_times ? interval_at(cpu, time, &until) : only_interval(cpu);
		struct context context = { ns_to_tsc(clock, time), interval.thread, interval.time,
					   NULL, NULL };

		if (thread_spaces_at(err, processes, context.thread, time, &context.user,
				     &context.kernel, &until) < 0 ||
		    ARRAY_PUSH(err, &job->input.contexts, context) < 0)
			return -1;
		space_retain(context.user);
		space_retain(context.kernel);
		if (until <= time || until > end)
			return 0;
	}
}
