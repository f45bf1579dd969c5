/* Copies user stacks. A program may not allocate memory where the scheduler calls it, so the copies
 * are made in a pool of buffers. Each has room for a record, a stack, and a page more. */
#pragma once

#include "pt-record/bpf/kernel/goroutines.h"

#define LARGEST_COPY 65536
#define USUAL_STACK_LIMIT (8 << 20)
#define BUFFER_TRIES 8
#define LONGEST_INSTRUCTION 16
#define FUNCTION_ALIGNMENT 16

SIZED_MAP(buffers, BPF_MAP_TYPE_ARRAY, uint32_t, struct stack_record, 0);

/* Claims one of the `count` buffers from `base` on, trying a few from `first`. Returns its index
 * plus one, or 0. */
APART uint32_t claim_buffer(uint32_t base, uint32_t count, uint32_t first)
{
	UNROLLED
	for (uint32_t i = 0; i < BUFFER_TRIES; i++) {
		uint32_t number = base + (first + i) % count;
		struct stack_record *record = element(&buffers, number);

		if (record && !record->owner && __sync_bool_compare_and_swap(&record->owner, 0, 1))
			return number + 1;
	}
	return 0;
}

INLINE uint32_t claim_buffer_for_wait(uint32_t tid)
{
	uint32_t base = settings.cpu_count * BUFFERS_PER_CPU;

	return claim_buffer(base, settings.buffer_count - base, tid * BUFFER_TRIES / 2);
}

/* A stack ends below the program's arguments, or below its thread's control block. Stopping there
 * spares a page fault. */
INLINE uint64_t room_above(struct task_struct *task, uint64_t stack_pointer, uint64_t room)
{
	uint64_t to_arguments = task->mm->start_stack + sizeof(uint64_t) - stack_pointer;
	uint64_t to_control_block = task->thread.fsbase - stack_pointer;

	room = to_arguments < room ? to_arguments : room;
	return to_control_block < room ? to_control_block : room;
}

/* False on the stack of a fiber or of a signal handler, whose end is not known. */
INLINE bool is_on_thread_stack(struct task_struct *task, uint64_t stack_pointer)
{
	uint64_t end = task->pid == task->tgid ? task->mm->start_stack : task->thread.fsbase;

	return end - stack_pointer < USUAL_STACK_LIMIT;
}

INLINE bool has_just_pushed(const struct saved_registers *saved)
{
	uint64_t top = read_word(saved->sp);

	return top == saved->bx || top == saved->bp || top == saved->ax || top == saved->cx;
}

/* The address to unwind from. In the middle of a uprobe's hit, a thread is one byte past the probed
 * instruction, or at a copy of it in another page, and neither can be unwound. A function's start
 * may follow int3 padding too, and must not be taken for a hit. */
INLINE uint64_t true_address(struct task_struct *task, const struct saved_registers *saved)
{
	if (!bpf_core_field_exists(task->utask))
		return saved->ip;

	struct uprobe_task *step = task->utask;

	if (step && step->active_uprobe) {
		uint64_t into_copy = saved->ip - step->xol_vaddr;

		return into_copy < LONGEST_INSTRUCTION ? step->vaddr + into_copy : saved->ip;
	}
	return saved->ip - (saved->system_call == UINT64_MAX && saved->ip % FUNCTION_ALIGNMENT &&
			    (uint8_t)read_word(saved->ip - 1) == BREAKPOINT_INSTRUCTION &&
			    !has_just_pushed(saved));
}

/* Copies one page at a time, because a missing page fails the whole of a read, and gives zeros.
 * False at the end. */
APART int copy_stack_page(uint32_t buffer, uint64_t stack_pointer, uint64_t room, int passes_holes)
{
	struct stack_record *record = element(&buffers, buffer - 1);

	if (!record)
		return false;

	uint64_t done = *(volatile uint32_t *)&record->stack_size;
	uint64_t size = STACK_PAGE - (stack_pointer + done) % STACK_PAGE;

	if (done >= room || done >= settings.stack_size)
		return false;
	size = room - done < size ? room - done : size;
	__asm__ volatile("" : "+r"(size));
	if (size > STACK_PAGE ||
	    (bpf_probe_read_user(record->stack + done, size, (void *)(stack_pointer + done)) < 0 &&
	     !passes_holes))
		return false;
	record->stack_size = done + size;
	return true;
}

INLINE void clear_stack(struct stack_record *record)
{
	record->kernel_chain_size = record->user_chain_size = record->stack_size = 0;
	record->goroutine_chain_length = 0;
	record->is_32_bit = record->knows_goroutine = false;
}

/* Copies the current task's registers and user stack into the buffer. Large frames leave pages
 * untouched, and after an overflow the stack pointer is in a guard page. So a missing page ends the
 * copy only where it may be the end of the stack. */
APART int copy_user_stack(uint32_t buffer, int is_at_fault)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct stack_record *record = element(&buffers, buffer - 1);
	const struct saved_registers *saved = registers_of(task);
	uint64_t room = room_above(task, saved->sp, settings.stack_size);
	int passes_holes = is_at_fault | is_on_thread_stack(task, saved->sp);

	if (!record)
		return 0;
	clear_stack(record);
	order_registers(record->registers, saved);
	record->address = true_address(task, saved);
	record->is_32_bit = saved->cs == USER32_CS;
	UNROLLED
	for (int i = 0; i <= LARGEST_COPY / STACK_PAGE; i++) {
		if (!copy_stack_page(buffer, saved->sp, room, passes_holes))
			break;
	}
	return 0;
}

INLINE uint32_t size_or_zero(long result)
{
	return result < 0 ? 0 : result;
}

/* Frame pointers may reach further than the copy does, and in Go they lead from stack to stack. */
INLINE void copy_user_chains(void *context, struct stack_record *record, bool may_be_in_go)
{
	uint64_t whole =
		room_above(bpf_get_current_task_btf(), record->registers[GPR_SP], UINT64_MAX);

	if (may_be_in_go)
		note_goroutine(record);
	if (record->stack_size < whole || record->knows_goroutine)
		record->user_chain_size = size_or_zero(bpf_get_stack(
			context, record->user_chain, sizeof(record->user_chain), BPF_F_USER_STACK));
}

/* Sends the stack and frees its buffer. The last eighth of the ring is kept for wait records, so
 * that a wait does not lose one of its two ends. */
static void send_stack(struct stack_record *record)
{
	struct kernel_state *shared = element(&state, 0);
	uint64_t size = record->stack_size;
	bool is_urgent = record->cause >= STACK_FATAL_SIGNAL;

	__asm__ volatile("" : "+r"(size));
	if (shared &&
	    (size > settings.stack_size || (!is_urgent && is_fuller_than(&thread_ring, 7)) ||
	     bpf_ringbuf_output(&thread_ring, record, sizeof(*record) + size,
				wake_flag(&thread_ring, is_urgent)) < 0))
		__sync_fetch_and_add(&shared->lost_stacks, 1);
	record->owner = 0;
}

/* Copies the current task's stack into a buffer, for send_stack. NULL if none is free. */
INLINE struct stack_record *take_stack(void *context, enum stack_cause cause, struct ids ids,
				       uint64_t now)
{
	uint32_t buffer =
		claim_buffer(bpf_get_smp_processor_id() * BUFFERS_PER_CPU, BUFFERS_PER_CPU, 0);
	struct stack_record *record = element(&buffers, buffer - 1);

	if (!record)
		return NULL;
	copy_user_stack(buffer, cause >= STACK_FATAL_SIGNAL);
	copy_user_chains(context, record, true);
	fill_head(&record->head, RECORD_STACK, ids, now);
	record->taken_at = now;
	record->cause = cause;
	return record;
}
