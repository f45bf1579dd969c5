/* Gives the recorder what the BPF programs see of the target's threads: samples, waits, wake-ups
 * and faults. It takes the place of the sampler, the scheduler's tracepoints and the signals'. */
#pragma once

#include "common/sched/wake_causes.h"
#include "pt-record/bpf/record_ring.h"
#include "pt-record/perf/crashes.h"

/* Zero it, then call thread_records_init. Without that call, the other functions do nothing. It
 * must not move. */
struct thread_records {
	struct programs *programs;
	const struct engine_context *context;
	struct crashes *crashes;
	struct record_ring ring;
	struct wake_causes causes;
	ARRAY(struct ring) timers; /* their rings only report throttling */
	uint64_t lost_stacks, lost_waits; /* the kernel's counts, as far as the ledger has them */
	uint64_t losses_counted_at, throttlings_counted_at;
	uint64_t next_flush; /* on the monotonic clock */
};

int thread_records_init(struct error *err, struct thread_records *records,
			struct programs *programs, const struct engine_context *context,
			struct crashes *crashes, struct span kallsyms);
/* Starts a timer on each CPU that the target may use. Any other CPU gets one when the target first
 * runs there. */
int thread_records_start(struct error *err, struct thread_records *records);
/* The times are the recording's. All sideband from before `until` must have been handled. */
int thread_records_read(struct error *err, struct thread_records *records, uint64_t until);
/* Makes the next reading include all waits that began before `time`, ended or not. */
int thread_records_flush(struct error *err, struct thread_records *records, uint64_t time);
/* Now and then flushes the long waits, whose stacks take up room in the kernel. */
int thread_records_tidy(struct error *err, struct thread_records *records);
void thread_records_stop(struct thread_records *records);
void thread_records_report_losses(struct thread_records *records);
void thread_records_free(struct thread_records *records);
