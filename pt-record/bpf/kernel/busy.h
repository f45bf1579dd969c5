/* Times each thread from one idle wait to the next, by the rules of pt-record/spans/idle_waits.h. A
 * poll that returns at once switches no context, so system calls are watched too. */
#pragma once

#include "pt-record/bpf/kernel/spans.h"

INLINE bool times_busy_spans(const struct kernel_state *shared)
{
	return settings.watches_idle_waits && shared && !shared->times_requests;
}

APART int begin_busy_span(struct followed_thread *thread, uint32_t tid, uint64_t now)
{
	struct kernel_state *shared = element(&state, 0);
	struct cpu_state *cpu = element(&cpus, bpf_get_smp_processor_id());
	struct span_table *spans = element(&table, 0);

	if (!thread || !shared || !cpu || !spans)
		return 0;
	thread->latest_span = span_key(thread->pid, tid);

	struct open_span *span =
		span_numbered(spans, span_begin(spans, &cpu->busy_counts.totals,
						thread->latest_span, SPAN_BUSY, now));

	if (!span)
		return 0;
	span->pid = thread->pid;
	span->tid = tid;
	span->cpu = bpf_get_smp_processor_id();
	span->is_sampled = bpf_get_prandom_u32() <= shared->sampled_below;
	span_open(span, now, 0);
	return 0;
}

APART int time_busy_span(const struct open_span *span, uint64_t now)
{
	struct kernel_state *shared = element(&state, 0);
	struct cpu_state *cpu = element(&cpus, bpf_get_smp_processor_id());

	if (!span || !shared || !cpu)
		return 0;

	struct probe_hit end = { now, .pid = span->pid, .tid = span->tid };
	bool is_slow = now - span->start >= shared->threshold;

	count(&cpu->busy_counts.totals.started, 1);
	span_counts_add_timed(&cpu->busy_counts, now - span->start);
	if (is_worth_reporting(span, is_slow) && !report_span(span, &end, is_slow))
		count(&cpu->busy_counts.totals.unreported, is_slow);
	return 0;
}

/* Returns whether the wait is an idle one. */
APART int begin_wait(struct followed_thread *thread, uint32_t class, uint64_t place, uint64_t now)
{
	struct span_table *spans = element(&table, 0);

	if (!thread || !spans)
		return false;

	struct open_span *span = span_of(thread->latest_span);
	uint32_t verdict =
		idle_waits_begin(&thread->idle_waits, class, place, span ? now - span->start : 0);

	if (span && verdict == WAIT_IS_IDLE)
		time_busy_span(span, now);
	return verdict != WAIT_IS_WORK;
}

APART int worker_blocks(struct followed_thread *thread, uint64_t now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct saved_registers *saved = registers_of(task);
	struct span_table *spans = element(&table, 0);
	uint32_t class = saved->cs == USER32_CS ? CLASS_UNKNOWN
						: wait_class_of(saved->system_call, saved->dx);

	if (!thread || !spans)
		return 0;
	/* Entering the poll has already ended the span, and begun a new one in case the poll did
	 * not block. */
	thread->is_idle = (class == CLASS_POLL && thread->idle_waits.polls) ||
			  begin_wait(thread, thread->is_idle_in_go ? CLASS_UNKNOWN : class,
				     wait_place(saved->system_call, saved->sp, saved->ip), now);

	struct open_span *span = thread->is_idle ? span_of(thread->latest_span) : NULL;

	if (span)
		span_release(spans, span);
	return 0;
}

APART int worker_resumes(struct followed_thread *thread, uint32_t tid, uint64_t now)
{
	struct kernel_state *shared = element(&state, 0);

	if (!thread || !shared)
		return 0;
	if (thread->blocked_at)
		idle_waits_end(&thread->idle_waits, thread->is_idle, now - thread->blocked_at,
			       shared->threshold);
	/* A thread that has not switched yet has been waiting since before recording began. */
	if (thread->is_idle || !thread->has_switched)
		begin_busy_span(thread, tid, now);
	thread->is_idle = false;
	return 0;
}

SEC("tp_btf/sys_enter") int on_system_call(uint64_t *arguments)
{
	if (!is_poll_call(arguments[1]) && arguments[1] != __NR_io_uring_enter)
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	struct ids ids = ids_of(task);
	struct followed_thread *thread = thread_of(task, ids);

	if (!thread || !times_busy_spans(element(&state, 0)) || registers_of(task)->cs == USER32_CS)
		return 0;

	uint64_t now = bpf_ktime_get_ns();

	begin_wait(thread, CLASS_POLL, 0, now);
	begin_busy_span(thread, ids.tid, now);
	return 0;
}
