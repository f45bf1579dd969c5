/* Says what had the CPU while a thread waited for it, from the runs that the kernel has kept. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-record/bpf/kernel/protocol.h"

#define QUEUEING_ENTRIES (KEPT_RUNS + 1)

/* `by` may be NULL. The time stays on the kernel's clock. */
struct capture_wakeup wakeup_entry(const struct record_head *thread, uint64_t time,
				   enum wait_cause cause, const struct task_name *by);
/* Returns the number of entries, which are in order of time. */
size_t queueing_explain(const struct ended_wait_record *wait,
			struct capture_wakeup ret[QUEUEING_ENTRIES]);
