/* The recorder's side in the kernel: one BPF object, which pt-record has embedded. Its programs run
 * for every task of the machine, and return at once for those that are not the target's. */
#include "pt-record/bpf/kernel/releases.h"

/* The helpers that read memory are only for programs whose licence is compatible with the GPL. */
char licence[] SEC("license") = "Dual MIT/GPL";

SEC("tp_btf/sched_process_fork") int on_fork(uint64_t *arguments)
{
	struct ids parent = ids_of((void *)arguments[0]), child = ids_of((void *)arguments[1]);
	struct followed_process *process = bpf_map_lookup_elem(&processes, &parent.pid);

	if (!process && child.pid == child.tid && bpf_map_lookup_elem(&processes, &child.pid))
		bpf_map_delete_elem(&processes, &child.pid); /* a reused id */
	if (!process || !child.tid || !settings.follows_new_threads)
		return 0;
	if (child.pid == child.tid)
		bpf_map_update_elem(&processes, &child.pid, process, BPF_ANY);

	struct followed_thread *thread = add_thread(child.pid, child.tid, process->layout);

	if (thread)
		thread->has_switched = true;
	return 0;
}

SEC("tp_btf/sched_process_exec") int on_exec(uint64_t *arguments)
{
	struct ids ids = ids_of((void *)arguments[0]);
	struct followed_process *process = bpf_map_lookup_elem(&processes, &ids.pid);

	if (!process)
		return 0;
	*process = (struct followed_process){ .layout = bpf_ktime_get_ns() };
	add_thread(ids.pid, ids.tid, process->layout);
	return 0;
}

SEC("tp_btf/sched_process_exit") int on_exit(uint64_t *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	struct ids ids = ids_of(task);
	struct followed_thread *thread = bpf_map_lookup_elem(&threads, &ids.tid);

	if (thread) {
		send_sum(thread, ids, bpf_ktime_get_ns());
		bpf_map_delete_elem(&threads, &ids.tid);
	}
	if (!task->signal->live.counter && bpf_map_lookup_elem(&processes, &ids.pid))
		bpf_map_delete_elem(&processes, &ids.pid);
	return 0;
}

SEC("tp_btf/signal_deliver") int on_signal(uint64_t *arguments)
{
	uint32_t signal = arguments[0];
	/* SIG_DFL is 0, and SIG_IGN is 1. */
	uint64_t handler =
		(uint64_t)BPF_CORE_READ((struct k_sigaction *)arguments[2], sa.sa_handler);
	struct ids ids = ids_of(bpf_get_current_task_btf());
	struct kernel_state *shared = element(&state, 0);
	uint64_t now = bpf_ktime_get_ns();

	if (!(settings.fault_signals >> signal % 64 & 1) || handler == 1 || !shared ||
	    !bpf_map_lookup_elem(&processes, &ids.pid))
		return 0;
	/* Runtimes such as the JVM take faults all the time. */
	if (handler &&
	    !(settings.watches_handlers && may_spend(&shared->fault_budget, now, SECOND / 2, 32)))
		return 0;

	struct stack_record *record = take_stack(
		arguments, handler ? STACK_HANDLED_SIGNAL : STACK_FATAL_SIGNAL, ids, now);

	if (record) {
		record->signal = signal;
		send_stack(record);
	}
	return 0;
}

/* Returning 0 keeps the tick from becoming a perf sample. */
SEC("perf_event") int on_timer(struct saved_registers *interrupted)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct ids ids = ids_of(task);
	struct followed_thread *thread = thread_of(task, ids);
	uint64_t now = bpf_ktime_get_ns();
	struct stack_record *record =
		thread ? take_stack(interrupted, STACK_TIMER, ids, now) : NULL;

	if (!record)
		return 0;
	if ((int64_t)interrupted->ip < 0)
		record->kernel_chain_size = size_or_zero(bpf_get_stack(
			interrupted, record->kernel_chain, sizeof(record->kernel_chain), 0));

	struct open_span *span = span_of(thread->latest_span);

	if (span && !span_is_watched(span) && !has_lost_return_address(span))
		span_see(span, now, record->registers[GPR_SP]);
	send_stack(record);
	return 0;
}
