/* Keeps the recorder off the CPUs on which the target is busy. The scheduler wakes a sleeper where
 * it last ran, even beside an idle CPU, and each of our polls would then be a spike in the trace.
 */
#pragma once

#include <sched.h>

#include "pt-record/engines/instrument/tenants.h"

struct spare_cpus {
	cpu_set_t allowed, chosen;
	uint64_t busy_at[CPU_SETSIZE]; /* on the monotonic clock */
};

/* A command must have been forked by now, or it would inherit the recorder's CPU affinity. */
void spare_cpus_init(struct spare_cpus *cpus);
void spare_cpus_follow(struct spare_cpus *cpus, const struct tenants *tenants, uint64_t now);
void spare_cpus_restore(struct spare_cpus *cpus);
