/* Reads the Go runtime's structures, as pt-record/spans/go_layout.h describes them. */
#pragma once

#include "pt-record/bpf/kernel/tasks.h"
#include "pt-record/spans/go_layout.h"

/* Go's heap is far above this, and a thread's id is below it. */
#define LOWEST_GO_OBJECT (1ULL << 22)

struct go_thread {
	uint64_t goroutine; /* 0 while the scheduler has the thread */
	uint64_t extra_word; /* 8 if this Go version's struct gobuf has an extra word, else 0 */
};

/* Checks the address first, since a read that faults is many times slower. */
INLINE uint64_t read_field(uint64_t object, uint64_t offset)
{
	return object >= LOWEST_GO_OBJECT && object < 1ULL << 47 ? read_word(object + offset) : 0;
}

INLINE bool belongs_to(uint64_t thread, uint64_t offset)
{
	return read_field(read_field(thread, offset), GO_THREAD) == thread;
}

/* `any` may be the address of any struct g of a thread. False if it is not. */
APART int read_go_thread(struct go_thread *ret, uint64_t any)
{
	uint64_t thread = read_field(any, GO_THREAD);

	if (!ret || !thread || !belongs_to(thread, 0))
		return false;
	ret->extra_word = belongs_to(thread, GO_THREAD_SIGNAL_GOROUTINE) ? 0 : sizeof(uint64_t);
	if (ret->extra_word && !belongs_to(thread, GO_THREAD_SIGNAL_GOROUTINE + sizeof(uint64_t)))
		return false;
	ret->goroutine = read_word(thread + GO_THREAD_USER_GOROUTINE + ret->extra_word);
	return !ret->goroutine || read_field(ret->goroutine, GO_THREAD) == thread;
}

/* Finds the goroutine by thread-local storage, or else by R14. Neither always works: C code has its
 * own use for R14, and may have thread-local variables that displace Go's. */
INLINE bool find_go_thread(struct go_thread *ret, struct task_struct *task)
{
	return read_go_thread(ret, read_field(task->thread.fsbase, -sizeof(uint64_t))) ||
	       read_go_thread(ret, registers_of(task)->r14);
}

INLINE bool is_on_stack_of(uint64_t goroutine, uint64_t stack_pointer)
{
	return stack_pointer >= read_word(goroutine + GO_STACK_BOTTOM) &&
	       stack_pointer < read_word(goroutine + GO_STACK_TOP);
}

/* Returns the caller's frame pointer, or 0 at the end. */
APART uint64_t add_goroutine_frame(struct stack_record *record, uint64_t frame_pointer)
{
	uint64_t frame[2];

	if (!record || !frame_pointer ||
	    bpf_probe_read_user(frame, sizeof(frame), (void *)frame_pointer) < 0)
		return 0;

	uint64_t count = *(volatile uint32_t *)&record->goroutine_chain_length;

	__asm__ volatile("" : "+r"(count));
	if (count >= GOROUTINE_FRAMES)
		return 0;
	record->goroutine_chain[count] = frame[1];
	record->goroutine_chain_length = count + 1;
	return frame[0];
}

/* Walks a goroutine's frames from the registers that it saved. common/perf/sample.h says what the
 * chain holds. */
APART int copy_goroutine_chain(struct stack_record *record, uint64_t goroutine, uint64_t extra_word)
{
	uint64_t stack_pointer = read_field(goroutine, GO_SAVED_STACK_POINTER);

	if (!record || !stack_pointer)
		return 0;

	uint64_t frame_pointer = read_word(goroutine + GO_SAVED_FRAME_POINTER + extra_word);

	record->goroutine_chain[0] = read_word(goroutine + GO_SAVED_ADDRESS);
	record->goroutine_chain[1] = read_word(stack_pointer);
	record->goroutine_chain_length = 2;
	UNROLLED
	for (int i = 2; i < GOROUTINE_FRAMES; i++) {
		frame_pointer = add_goroutine_frame(record, frame_pointer);
		if (!frame_pointer)
			break;
	}
	return 0;
}

/* Tells the record which goroutine the current task runs, if the task is one of Go's threads. */
APART int note_goroutine(struct stack_record *record)
{
	struct go_thread thread = {};

	if (!record || !find_go_thread(&thread, bpf_get_current_task_btf()))
		return 0;
	record->knows_goroutine = true;
	record->registers[GPR_GOROUTINE] = thread.goroutine;
	if (thread.goroutine && !is_on_stack_of(thread.goroutine, record->registers[GPR_SP]))
		copy_goroutine_chain(record, thread.goroutine, thread.extra_word);
	return 0;
}
