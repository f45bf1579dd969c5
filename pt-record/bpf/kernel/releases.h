/* Reports who makes a parked goroutine runnable, at uprobes on calls of runtime.casgstatus.
 *
 * The trap costs the target more than this program does, and only the recorder can take the probes
 * out. So this program counts the hits, and asks for their removal as soon as there are too many.
 * pt-record/spans/sources/release_probes.h has the rules. */
#pragma once

#include "common/framing/causes.h"
#include "pt-record/bpf/kernel/waits.h"

INLINE bool may_hear_release(struct kernel_state *shared, struct cpu_state *cpu, uint64_t now)
{
	return may_spend(&cpu->release_budget, now, SHORTEST_RELEASE_INTERVAL, RELEASE_BURST) &&
	       may_spend(&shared->release_budget, now, RELEASE_INTERVAL,
			 shared->awaits_release ? AWAITED_RELEASE_BURST : RELEASE_BURST);
}

INLINE bool returns_into(uint64_t frame_pointer, uint64_t function, uint64_t size)
{
	return read_field(frame_pointer, sizeof(uint64_t)) - function < size;
}

APART int has_caller(uint64_t frame_pointer, uint64_t function, uint64_t size)
{
	UNROLLED
	for (int i = 0; i < GO_TIMER_FRAMES; i++) {
		if (returns_into(frame_pointer, function, size))
			return true;
		frame_pointer = read_field(frame_pointer, 0);
	}
	return false;
}

/* Any thread may poll the network, whatever it runs. Deadlines and closing use runtime.ready. */
INLINE uint64_t cause_of_release(const struct probe *probe, const struct saved_registers *saved,
				 const struct go_thread *thread)
{
	uint64_t witness = saved->ip + probe->witness_offset, size = probe->witness_size;
	uint64_t parked_frame = saved->ax + GO_SAVED_FRAME_POINTER + thread->extra_word;

	if (probe->is_in_scheduler && returns_into(read_word(parked_frame), witness, size))
		return WAIT_NETWORK;
	if (thread->goroutine)
		return WAIT_THREAD;
	return !probe->is_in_scheduler && has_caller(saved->bp, witness, size) ? WAIT_TIMER : 0;
}

/* Whether to send the stacks of this release. A goroutine that was last released a moment ago
 * cannot have waited for long. */
APART int is_worth_stacks(uint32_t pid, uint64_t goroutine, uint64_t now)
{
	struct kernel_state *shared = element(&state, 0);
	struct span_table *spans = element(&table, 0);

	if (!shared || !spans)
		return false;

	uint64_t key = span_key(pid, goroutine), long_wait = shared->threshold / 8;
	struct recent_release *recent =
		&shared->recent_releases[return_key(0, key) % RECENT_RELEASES];
	uint64_t longest_wait = recent->key == key ? now - recent->time : UINT64_MAX;
	struct open_span *span = span_find(spans, key);

	*recent = (struct recent_release){ key, now };
	if (span && span->start && now - span->start >= long_wait &&
	    may_spend(&shared->span_release_budget, now, 2 * MS,
		      now - span->start >= shared->threshold ? 1000 : 500))
		return true;
	return longest_wait >= long_wait && may_spend(&shared->other_release_budget, now, 4 * MS,
						      shared->awaits_release ? 500 : 100);
}

/* Sends the stack of a goroutine that is not running on its own stack. Frame pointers reach all of
 * it, so no stack memory is copied. */
APART int send_goroutine_stack(const struct record_head *head, uint64_t goroutine,
			       uint64_t extra_word, uint32_t cause)
{
	uint32_t buffer =
		claim_buffer(bpf_get_smp_processor_id() * BUFFERS_PER_CPU, BUFFERS_PER_CPU, 0);
	struct stack_record *record = element(&buffers, buffer - 1);

	if (!record)
		return 0;
	if (!head) {
		record->owner = 0;
		return 0;
	}
	clear_stack(record);
	__builtin_memset(record->registers, 0, sizeof(record->registers));
	copy_goroutine_chain(record, goroutine, extra_word);
	record->head = *head;
	record->head.kind = RECORD_STACK;
	record->taken_at = head->time;
	record->cause = cause;
	record->knows_goroutine = true;
	record->registers[GPR_GOROUTINE] = goroutine;
	record->registers[GPR_SP] = read_word(goroutine + GO_SAVED_STACK_POINTER);
	record->address = read_word(goroutine + GO_SAVED_ADDRESS);
	send_stack(record);
	return 0;
}

INLINE void tell_release(const struct probe *probe, struct task_struct *task, struct ids ids,
			 uint64_t now)
{
	const struct saved_registers *saved = registers_of(task);
	struct release_record record = { .released = saved->ax };
	struct go_thread thread = {};

	if ((uint32_t)saved->bx != GO_WAITING || (uint32_t)saved->cx != GO_RUNNABLE ||
	    !read_go_thread(&thread, saved->r14))
		return;
	fill_head(&record.head, RECORD_RELEASE, ids, now);
	record.cause = cause_of_release(probe, saved, &thread);
	record.releaser = record.cause == WAIT_THREAD ? thread.goroutine : 0;
	if (bpf_ringbuf_output(&thread_ring, &record, sizeof(record),
			       wake_flag(&thread_ring, false)) < 0)
		note_loss();
	if (!is_worth_stacks(ids.pid, record.released, now))
		return;
	send_goroutine_stack(&record.head, record.released, thread.extra_word, STACK_RELEASED);
	if (record.releaser && !is_on_stack_of(record.releaser, saved->sp))
		send_goroutine_stack(&record.head, record.releaser, thread.extra_word,
				     STACK_RELEASER);
}

SEC("uprobe") int on_release(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct ids ids = ids_of(task);
	struct kernel_state *shared = element(&state, 0);
	struct cpu_state *cpu = element(&cpus, bpf_get_smp_processor_id());
	struct probe *probe =
		bpf_map_lookup_elem(&probes, &(uint64_t){ bpf_get_attach_cookie(context) });
	uint64_t now = bpf_ktime_get_ns();

	if (!shared || !cpu || !probe || shared->has_too_many_releases || !thread_of(task, ids))
		return 0;
	if (may_hear_release(shared, cpu, now)) {
		tell_release(probe, task, ids, now);
	} else {
		shared->has_too_many_releases = true;
		send_notice(&span_ring, RECORD_TOO_MANY_RELEASES, ids, now);
	}
	return 0;
}
