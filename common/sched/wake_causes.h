/* Works out what ended a wait from the kernel's stack at the wake-up. An interrupt runs on
 * whichever thread had the CPU, and that thread must never be mistaken for the waker. */
#pragma once

#include "common/framing/causes.h"
#include "common/sched/tracepoints.h"
#include "common/util/array.h"

/* The kernel functions that identify a cause. A zeroed table is empty, and still distinguishes
 * interrupts from threads. */
struct wake_causes {
	ARRAY(struct cause_function) functions; /* by address */
};

int wake_causes_load(struct error *err, struct wake_causes *causes, struct span kallsyms);
enum wait_cause wake_cause_of(const struct wake_causes *causes, const struct sched_event *waking);
void wake_causes_free(struct wake_causes *causes);
