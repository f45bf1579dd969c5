/* Watches the target's threads leave CPUs and come back.
 *
 * Whether a wait matters is known only at its end, when its stack can no longer be read. So the
 * stack is copied at every start, and stays in the kernel. At the end the wait is either KEPT, and
 * reported with its stack and its waker, or added to a sum. A long wait is reported early by
 * `flush`, which also runs before each snapshot. A wait is UNTOLD until its start has been
 * reported.
 *
 *   running --switch out--> untold --switch in--> kept or summed
 *                             '--flush--> told --switch in--> kept */
#pragma once

#include "pt-record/bpf/kernel/busy.h"
#include "pt-record/bpf/kernel/requests.h"
#include "pt-record/bpf/kernel/server_threads.h"

#define LONGEST_SUM (500 * MS)
#define SMALL_SHARE 64

/* ---- Which waits are kept */

/* The key of the span that the thread waits in, or 0. A thread that has moved on to another fiber
 * does not wait in the span that it began last. */
INLINE uint64_t span_around(const struct followed_thread *thread, struct task_struct *task,
			    const struct stack_record *stack, const struct kernel_state *shared)
{
	const struct saved_registers *saved = registers_of(task);
	uint64_t key = thread->latest_span, goroutine = saved->r14;

	/* The verifier refuses one load for both kinds of pointer. */
	__asm__ volatile("" : "+r"(goroutine));
	if (key && shared->has_goroutines && !settings.has_key && settings.has_trigger)
		return span_key(thread->pid, stack ? stack->registers[GPR_GOROUTINE] : goroutine);

	struct open_span *span = span_of(key);

	return span && (span->kind != SPAN_CALL || span->slot - saved->sp < LARGEST_STACK) ? key
											   : 0;
}

/* A wait in a span that is already slow is always kept, unless it is a small share of the span.
 * Each class of lengths has its own budget, so that a rare wait is kept among any number of common
 * ones. */
APART int is_worth_keeping(uint64_t span_key, uint64_t length, uint64_t now)
{
	struct kernel_state *shared = element(&state, 0);
	struct open_span *span = span_of(span_key);
	uint64_t class = (bucket_of(length >> 12 << BUCKET_BITS) >> BUCKET_BITS) % WAIT_CLASSES;

	if (!shared)
		return false;

	uint64_t age = span ? now - span->start : 0;

	bool is_slow = span && age >= shared->threshold;

	if (is_slow && length >= age / SMALL_SHARE)
		return true;
	/* Half of the burst is reserved for spans that are already slow. */
	if (span && age >= shared->threshold / 8 &&
	    may_spend(&shared->slow_budget, now, 2 * MS, is_slow ? 4000 : 2000))
		return true;
	if (span && span->is_sampled && may_spend(&shared->sampled_budget, now, 4 * MS, 500))
		return true;
	return may_spend(&shared->wait_budget, now, 2 * MS, 3000) ||
	       may_spend(&shared->class_budgets[span ? 1 : 0][class], now, 100 * MS, 50);
}

/* A thread with no span of its own may be fetching from another server on behalf of one that
 * has. */
APART int is_long_fetch(const struct followed_thread *thread, uint64_t length, uint64_t now)
{
	struct kernel_state *shared = element(&state, 0);

	return thread && shared && thread->awaits_input && length >= shared->threshold / 2 &&
	       may_spend(&shared->slow_budget, now, 2 * MS, 2000);
}

/* ---- Reporting */

INLINE void note_loss(void)
{
	struct kernel_state *shared = element(&state, 0);

	if (shared)
		__sync_fetch_and_add(&shared->lost_waits, 1);
}

INLINE void send_sum(struct followed_thread *thread, struct ids ids, uint64_t now)
{
	struct sum_record record = { .since = thread->summed_since };

	record.summed = __sync_lock_test_and_set(&thread->summed, 0);
	thread->summed_since = now;
	fill_head(&record.head, RECORD_SUM, ids, now);
	if (record.summed && bpf_ringbuf_output(&thread_ring, &record, sizeof(record),
						wake_flag(&thread_ring, false)) < 0)
		note_loss();
}

/* `context` is NULL if the waker's stack is gone. */
INLINE void send_wake(void *context, const struct followed_thread *thread, struct ids ids,
		      uint64_t now)
{
	struct wake_record *record = bpf_ringbuf_reserve(&thread_ring, sizeof(*record), 0);

	if (!record) {
		note_loss();
		return;
	}
	fill_head(&record->head, RECORD_WAKE, ids, now);
	record->woken_at = thread->woken_at > thread->left_at ? thread->woken_at : thread->left_at;
	record->waker = thread->waker;
	record->is_in_interrupt = thread->was_woken_in_interrupt;
	record->chain_size = context ? size_or_zero(bpf_get_stack(context, record->chain,
								  sizeof(record->chain), 0))
				     : 0;
	bpf_ringbuf_submit(record, wake_flag(&thread_ring, false));
}

/* Sends the stack of a task that is off the CPU, from the buffer that it was copied to. */
INLINE void send_waiting_stack(struct task_struct *task, uint32_t buffer, uint64_t now)
{
	struct stack_record *record = element(&buffers, buffer - 1);

	if (!record)
		return;
	record->head.time = now;
	record->kernel_chain_size = size_or_zero(
		bpf_get_task_stack(task, record->kernel_chain, sizeof(record->kernel_chain), 0));
	send_stack(record);
}

INLINE void give_back(uint32_t buffer)
{
	struct stack_record *record = element(&buffers, buffer - 1);

	if (record)
		record->owner = 0;
}

/* Claims the job of reporting the wait's start. False if it has been claimed already. */
INLINE bool take_untold(struct followed_thread *thread, uint64_t left_at)
{
	return left_at && __sync_bool_compare_and_swap(&thread->untold, left_at, 0);
}

INLINE void tell_open_wait(struct task_struct *task, struct followed_thread *thread, struct ids ids,
			   uint64_t now)
{
	struct wait_record record = { .left_at = thread->untold };
	uint32_t buffer = thread->buffer;

	record.left_cpu = thread->left_cpu;
	record.is_preempted = thread->is_preempted;
	if (!take_untold(thread, record.left_at))
		return;
	fill_head(&record.head, RECORD_OPEN_WAIT, ids, now);
	if (bpf_ringbuf_output(&thread_ring, &record, sizeof(record), BPF_RB_NO_WAKEUP) < 0)
		note_loss();
	send_waiting_stack(task, buffer, now);
	send_wait_object(address_of(task), thread, ids.tid, record.left_at, now);
}

/* ---- The scheduler's events */

/* Whether this program runs in an interrupt. An interrupt has a stack of its own, unless it came
 * from user space. */
INLINE bool is_in_interrupt(void *context, struct task_struct *task)
{
	const struct saved_registers *saved = registers_of(task);
	uint64_t here = address_of(context);

	return here < (uint64_t)task->stack || here > address_of(saved) ||
	       (task->mm && saved->system_call == UINT64_MAX);
}

/* A Go thread runs many goroutines, and only its stack shows which of them woke another thread. */
INLINE void send_waking_goroutine(void *context, struct task_struct *waker, uint64_t waited,
				  uint64_t now)
{
	struct kernel_state *shared = element(&state, 0);
	struct ids ids = ids_of(waker);
	struct go_thread thread = {};

	if (!shared || !shared->has_goroutines || !thread_of(waker, ids) ||
	    !find_go_thread(&thread, waker) || !thread.goroutine ||
	    !may_spend(&shared->waker_budget, now, 2 * MS,
		       waited >= shared->threshold / 8 ? 500 : 100))
		return;

	struct stack_record *record = take_stack(context, STACK_RELEASER, ids, now);

	if (record)
		send_stack(record);
}

SEC("tp_btf/sched_waking") int on_waking(uint64_t *arguments)
{
	struct task_struct *task = (void *)arguments[0], *waker = bpf_get_current_task_btf();
	struct ids ids = ids_of(task);
	struct followed_thread *thread = thread_of(task, ids);

	if (!thread || (thread->left_at && thread->is_preempted))
		return 0;

	uint64_t now = bpf_ktime_get_ns(), left_at = thread->left_at;

	thread->woken_at = now;
	name_task(&thread->waker, waker, ids_of(waker));
	thread->was_woken_in_interrupt = is_in_interrupt(arguments, waker);
	if (settings.watches_sockets || settings.has_key) {
		note_waker(thread,
			   thread->was_woken_in_interrupt ? NULL : thread_of(waker, ids_of(waker)),
			   thread->waker.tid, now);
		server_wakes(thread, now);
	}
	/* A thread that has not switched yet has been waiting since before recording began. */
	if (left_at)
		thread->is_kept = !thread->untold || is_long_fetch(thread, now - left_at, now) ||
				  is_worth_keeping(thread->waiting_span, now - left_at, now);
	thread->has_told_wake =
		left_at ? thread->is_kept || settings.keeps_every_wait : !thread->has_switched;
	if (!thread->has_told_wake || !settings.watches_wakeups)
		return 0;
	send_wake(arguments, thread, ids, now);
	/* A goroutine that ends the process wakes only idle threads, and the last of them wakes the
	 * parent. */
	if (settings.takes_samples && !thread->was_woken_in_interrupt &&
	    (!thread->is_idle_in_go || registers_of(waker)->system_call == __NR_exit_group))
		send_waking_goroutine(arguments, waker, now - left_at, now);
	return 0;
}

/* Chooses the entry for the run that ends now. That is the task's last run, if other tasks ran only
 * briefly in between. Otherwise it is the run that is oldest for its length, since that one can be
 * the smallest share of any later wait. */
INLINE struct cpu_run *place_run(struct cpu_state *cpu, uint32_t tid, uint64_t now)
{
	uint64_t most = 0, least = 0, start = cpu->switched_at;

	for (uint64_t i = 0; i < KEPT_RUNS; i++) {
		struct cpu_run *run = &cpu->runs[i];
		uint64_t staleness = (now - run->start) / (((run->end - run->start) >> 4) + 1);

		if (run->task.tid == tid && start - run->end < (now - start) / 2)
			return run;
		least = staleness > most ? i : least;
		most = staleness > most ? staleness : most;
	}
	cpu->runs[least % KEPT_RUNS].start = start;
	return &cpu->runs[least % KEPT_RUNS];
}

INLINE void note_run(struct cpu_state *cpu, struct task_struct *task, struct ids ids, uint64_t now)
{
	if (task->pid && cpu->switched_at && now - cpu->switched_at >= SHORTEST_QUEUEING) {
		struct cpu_run *run = place_run(cpu, ids.tid, now);

		run->end = now;
		name_task(&run->task, task, ids);
	}
	cpu->switched_at = now;
}

INLINE bool is_preemption(const uint64_t *arguments)
{
	return (bool)arguments[0] || ((struct task_struct *)arguments[1])->__state == TASK_RUNNING;
}

INLINE void switch_out(uint64_t *arguments, struct followed_thread *thread, struct ids ids,
		       const struct kernel_state *shared, uint64_t now)
{
	struct task_struct *task = (void *)arguments[1], *next = (void *)arguments[2];
	uint32_t buffer = settings.takes_samples ? claim_buffer_for_wait(ids.tid) : 0;
	struct stack_record *record = element(&buffers, buffer - 1);

	if (record) {
		copy_user_stack(buffer, false);
		copy_user_chains(arguments, record, shared->has_goroutines);
		fill_head(&record->head, RECORD_STACK, ids, now);
		record->taken_at = now - 1; /* just before the switch, as perf dates it */
		record->cause = STACK_WAIT;
	}
	thread->buffer = buffer;
	thread->is_idle_in_go = record && record->knows_goroutine &&
				!record->registers[GPR_GOROUTINE] &&
				(registers_of(task)->system_call == __NR_futex ||
				 registers_of(task)->system_call == __NR_nanosleep);
	thread->descriptor = awaited_descriptor(registers_of(task));
	thread->is_preempted = is_preemption(arguments);
	thread->left_to_idle = !next->pid;
	if (thread->is_preempted)
		name_task(&thread->waker, next, ids_of(next));
	thread->left_cpu = bpf_get_smp_processor_id();
	thread->waiting_span = span_around(thread, task, record, shared);
	thread->left_at = now;
	__asm__ volatile("" ::: "memory");
	thread->untold = now;
	/* Report a thread's first wait at once: the recorder itself reads the stacks of threads
	 * that have not switched since it attached. */
	if (!thread->has_switched) {
		thread->has_switched = true;
		tell_open_wait(task, thread, ids, now);
	}
}

INLINE void send_untold_wake(const struct followed_thread *thread, struct ids ids, uint64_t now)
{
	if (settings.watches_wakeups && thread->woken_at && !thread->is_preempted &&
	    !thread->has_told_wake)
		send_wake(NULL, thread, ids, now);
}

/* `left_at` is 0 if the wait's start has been told. */
INLINE void fill_ended_wait(struct wait_record *record, const struct followed_thread *thread,
			    struct ids ids, uint64_t left_at, uint64_t now)
{
	fill_head(&record->head, RECORD_ENDED_WAIT, ids, now);
	record->left_at = left_at;
	record->left_cpu = thread->left_cpu;
	record->is_preempted = thread->is_preempted;
}

INLINE void tell_ended_wait(uint64_t *arguments, const struct followed_thread *thread,
			    struct ids ids, uint64_t left_at, uint64_t now)
{
	struct task_struct *previous = (void *)arguments[1];
	struct ended_wait_record *record = bpf_ringbuf_reserve(&thread_ring, sizeof(*record), 0);
	uint32_t queue_cpu = thread->is_preempted ? thread->left_cpu : bpf_get_smp_processor_id();
	struct cpu_state *cpu = element(&cpus, queue_cpu);

	if (!record) {
		note_loss();
		return;
	}
	fill_ended_wait(&record->wait, thread, ids, left_at, now);
	record->runnable_at =
		thread->is_preempted || (thread->woken_at && thread->woken_at < thread->left_at)
			? thread->left_at
			: thread->woken_at;
	record->has_idled = thread->is_preempted &&
			    (thread->left_to_idle ||
			     (!previous->pid && queue_cpu == bpf_get_smp_processor_id()));
	record->last = thread->waker;
	if (queue_cpu == bpf_get_smp_processor_id())
		name_task(&record->last, previous, ids_of(previous));
	bpf_probe_read_kernel(record->runs, sizeof(record->runs), cpu ? cpu->runs : NULL);
	bpf_ringbuf_submit(record, wake_flag(&thread_ring, false));
}

INLINE void add_to_sums(struct followed_thread *thread, uint64_t length)
{
	struct open_span *span = span_of(thread->waiting_span);

	if (span && !span_has_trail(span))
		span->short_waits += length;
	if (!thread->summed && thread->summed_since < thread->left_at)
		thread->summed_since = thread->left_at;
	__sync_fetch_and_add(&thread->summed, length);
}

INLINE void forget_wait(struct followed_thread *thread)
{
	thread->left_at = thread->woken_at = 0;
	thread->is_kept = thread->has_told_wake = thread->is_preempted = false;
}

INLINE void switch_in(uint64_t *arguments, struct followed_thread *thread, struct ids ids,
		      uint64_t now)
{
	uint64_t left_at = thread->left_at;
	bool is_untold = take_untold(thread, left_at);
	/* A wait that was too short at its wake-up may have grown in the run queue since. */
	bool is_kept = !is_untold || thread->is_kept ||
		       ((thread->is_preempted || now - thread->woken_at >= SHORTEST_QUEUEING) &&
			is_worth_keeping(thread->waiting_span, now - left_at, now));

	if (is_kept || settings.keeps_every_wait) {
		send_untold_wake(thread, ids, now);
		tell_ended_wait(arguments, thread, ids, is_untold ? left_at : 0, now);
		if (is_untold && is_kept)
			send_wait_object(address_of((void *)arguments[2]), thread, ids.tid, left_at,
					 now);
	} else {
		add_to_sums(thread, now - left_at);
	}
	if (is_untold && is_kept)
		send_waiting_stack((void *)arguments[2], thread->buffer, now);
	else if (is_untold)
		give_back(thread->buffer);
	if (thread->summed && now - thread->summed_since >= LONGEST_SUM)
		send_sum(thread, ids, now);
	forget_wait(thread);
}

/* Ends a wait whose switch in was not seen. Its kernel stack is gone by now, and so is what ran in
 * its place. */
INLINE void switch_in_late(struct followed_thread *thread, struct ids ids, uint64_t arrived)
{
	uint64_t left_at = thread->left_at;
	bool is_untold = take_untold(thread, left_at);
	struct stack_record *stack = is_untold ? element(&buffers, thread->buffer - 1) : NULL;
	struct ended_wait_record *record;

	send_untold_wake(thread, ids, arrived);
	record = bpf_ringbuf_reserve(&thread_ring, sizeof(*record), 0);
	if (record) {
		fill_ended_wait(&record->wait, thread, ids, is_untold ? left_at : 0, arrived);
		record->runnable_at = 0;
		bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	} else {
		note_loss();
	}
	if (stack)
		send_stack(stack);
	forget_wait(thread);
}

/* This and span_resumes serve the triggers that name no code: @busy and @request. */

INLINE void span_leaves_cpu(struct followed_thread *thread, const struct kernel_state *shared,
			    bool is_blocked, uint64_t now)
{
	thread->has_switched = true;
	thread->blocked_at = is_blocked ? now : 0;
	if (times_busy_spans(shared) && is_blocked)
		worker_blocks(thread, now);
	if (settings.watches_sockets && shared->times_requests)
		server_leaves_cpu(thread, is_blocked, now);
}

INLINE void span_resumes(struct followed_thread *thread, const struct kernel_state *shared,
			 uint32_t tid, uint64_t now)
{
	if (times_busy_spans(shared))
		worker_resumes(thread, tid, now);
	if (settings.watches_sockets)
		server_wakes(thread, now);
	thread->blocked_at = 0;
}

/* Some kernels leave a few switches out of the tracepoint, so the current thread may leave a CPU
 * that it was not seen to take. The CPU time that it has used since tells when it did. */
APART int make_up_arrival(struct followed_thread *thread, uint32_t tid, uint64_t now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct kernel_state *shared = element(&state, 0);

	if (!thread || !shared)
		return 0;

	uint64_t ran = task->se.sum_exec_runtime - thread->cpu_time;
	uint64_t ready = thread->woken_at > thread->left_at ? thread->woken_at : thread->left_at;
	uint64_t arrived = ready + ran < now ? now - ran : ready;

	span_resumes(thread, shared, tid,
		     arrived > thread->blocked_at ? arrived : thread->blocked_at);
	if (settings.watches_waits)
		switch_in_late(thread, (struct ids){ thread->pid, tid }, arrived);
	return 0;
}

SEC("tp_btf/sched_switch") int on_switch(uint64_t *arguments)
{
	struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
	struct ids leaving = ids_of(previous), coming = ids_of(next);
	struct followed_thread *thread = thread_of(previous, leaving);
	struct kernel_state *shared = element(&state, 0);
	struct cpu_state *cpu = element(&cpus, bpf_get_smp_processor_id());
	uint64_t now = bpf_ktime_get_ns();

	if (!shared || !cpu)
		return 0;
	/* A debugger stops each thread before it looks at the code. */
	if (thread && thread->is_traced != !!previous->ptrace) {
		thread->is_traced = !thread->is_traced;
		send_notice(&span_ring, RECORD_TRACED, leaving, now);
	}
	if (thread && thread->cpu_time)
		make_up_arrival(thread, leaving.tid, now);
	if (thread)
		thread->cpu_time = previous->se.sum_exec_runtime;
	if (settings.watches_waits)
		note_run(cpu, previous, leaving, now);
	if (thread && settings.watches_waits)
		switch_out(arguments, thread, leaving, shared, now);
	if (thread)
		span_leaves_cpu(thread, shared, !is_preemption(arguments), now);
	thread = thread_of(next, coming);
	if (!thread)
		return 0;
	thread->cpu_time = 0;
	span_resumes(thread, shared, coming.tid, now);
	if (settings.watches_waits)
		switch_in(arguments, thread, coming, now);
	thread->has_switched = true;
	if (cpu->lacks_timer) {
		cpu->lacks_timer = false;
		send_notice(&thread_ring, RECORD_NEEDS_TIMER, coming, now);
	}
	return 0;
}

SEC("iter/task") int flush(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct kernel_state *shared = element(&state, 0);

	if (!task || !shared)
		return 0;

	struct ids ids = ids_of(task);
	struct followed_thread *thread = bpf_map_lookup_elem(&threads, &ids.tid);
	uint64_t now = bpf_ktime_get_ns();

	if (!thread || thread->pid != ids.pid)
		return 0;
	if (thread->summed && thread->summed_since < shared->told_before)
		send_sum(thread, ids, thread->left_at ?: now);
	if (thread->untold < shared->told_before)
		tell_open_wait(task, thread, ids, now);
	return 0;
}
