#include "common/cli/jobs.h"

#include <sched.h>

#define THREAD_LIMIT 256
#define DEFAULT_THREAD_LIMIT 16

uint64_t jobs_default(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return DEFAULT_THREAD_LIMIT;
	return min_u64(CPU_COUNT(&allowed), DEFAULT_THREAD_LIMIT);
}

int jobs_check(struct error *err, uint64_t count)
{
	if (!count || count > THREAD_LIMIT)
		return error_usage(err, "-j takes a number from 1 to %d", THREAD_LIMIT);
	return 0;
}

void jobs_run_as_batch(void)
{
	/* A policy that the user chose stays. */
	if (sched_getscheduler(0) == SCHED_OTHER)
		sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
}
