#include "pt-record/engines/instrument/spare_cpus.h"

#include "pt-record/system/clock.h"
#include "pt-record/system/proc.h"

#define MEMORY (20 * NS_PER_MS)

void spare_cpus_init(struct spare_cpus *cpus)
{
	if (sched_getaffinity(0, sizeof(cpus->allowed), &cpus->allowed) < 0)
		CPU_ZERO(&cpus->allowed);
	cpus->chosen = cpus->allowed;
}

static void move_to(struct spare_cpus *cpus, const cpu_set_t *wanted)
{
	AUTO(array_free) id_list tids = { 0 };
	struct error ignored;

	if (CPU_EQUAL(wanted, &cpus->chosen))
		return;
	cpus->chosen = *wanted;
	proc_list_threads(&ignored, (uint32_t)getpid(), &tids);
	ARRAY_EACH(tid, &tids)
		sched_setaffinity((pid_t)*tid, sizeof(*wanted), wanted);
}

void spare_cpus_follow(struct spare_cpus *cpus, const struct tenants *tenants, uint64_t now)
{
	cpu_set_t spare = cpus->allowed;

	ARRAY_EACH(arena, &tenants->arenas) {
		ARENA_EACH_RING(ring, *arena)
		{
			const struct hook_ring *shared = arena_shared_ring(*arena, ring);
			uint64_t head = SHARED_GET(shared->head);
			uint32_t cpu = shared->cpu;

			if (cpu >= CPU_SETSIZE || head + 1 == ring->polled)
				continue;
			ring->polled = head + 1;
			cpus->busy_at[cpu] = now;
		}
	}
	for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (cpus->busy_at[cpu] && now < cpus->busy_at[cpu] + MEMORY)
			CPU_CLR(cpu, &spare);
	}
	move_to(cpus, CPU_COUNT(&spare) ? &spare : &cpus->allowed);
}

void spare_cpus_restore(struct spare_cpus *cpus)
{
	move_to(cpus, &cpus->allowed);
}
