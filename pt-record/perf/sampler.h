/* The events that sample stacks: a timer on each thread's CPU time and, where that is permitted,
 * its context switches. Their rings only carry the samples to the recorder, which keeps them. */
#pragma once

#include "pt-record/perf/blocked_stacks.h"
#include "pt-record/perf/ring.h"
#include "pt-record/perf/switch_pace.h"

#define ROOT_ADDS_TO_SAMPLES "time in the kernel, its frames, and the stack of every short wait"

#define DEFAULT_STACK_SIZE (32 * KIB)

/* The events of one cause. */
struct sample_events {
	struct perf_event_attr attributes;
	struct sample_kind kind;
	ARRAY(struct ring) rings; /* in the order of scope->cpus; none if not permitted */
};

/* Zero it, then call sampler_init. It must not move. */
struct sampler {
	const struct engine_context *context;
	const struct event_scope *scope; /* NULL until sampler_init */
	const thread_list
		*only_threads; /* or NULL, if new threads and children inherit the events */
	bool sees_kernel;
	struct sample_events timer, switches;
	struct blocked_stacks blocked;
	int look_timer; /* a timerfd that wakes us to look for blocked threads */
	uint64_t next_look;

	struct switch_pace pace;

	bool has_late_threads;
	struct map first_events; /* by thread, CPU and cause: the event whose samples count */
};

/* Whether this process may sample in the kernel, which includes context switches. */
bool sampler_may_see_kernel(void);
int sampler_check_rate(struct error *err, const struct capture_info *info);

/* The header must have the sample period. Each CPU's rings take at most half of what may be locked.
 */
int sampler_init(struct error *err, struct sampler *sampler, const struct engine_context *context,
		 const struct event_scope *scope, const thread_list *only_threads);
/* Returns 1, 0 if the thread has exited, or -1. See threads_visit for `late`. */
int sampler_add_thread(struct error *err, struct sampler *sampler, uint32_t tid, bool late);
int sampler_control(struct error *err, const struct sampler *sampler, unsigned long request);
/* Hands the samples up to that time to the recorder. */
int sampler_read(struct error *err, struct sampler *sampler, uint64_t until);
/* Turns switch samples on or off according to their rate, and reads through /proc the stacks that
 * they have missed. Those stacks wait in `blocked` to be confirmed. */
int sampler_look_at_waits(struct error *err, struct sampler *sampler);
int sampler_forget_thread(struct error *err, struct sampler *sampler, uint32_t tid, uint64_t time);
/* Reports the samples that the ledger has as lost, whether a sampler or BPF took them. */
void sampler_report_losses(const struct event_scope *scope);
void sampler_free(struct sampler *sampler);
