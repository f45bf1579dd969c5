/* Turns a thread's records into calls, returns and the jumps between them.
 *
 * Each record has its SLOT: the stack address that holds its function's return address. That
 * identifies a frame exactly. Three things pass no hook, and show only in the next record:
 *
 *   an exception or a longjmp     that record is above frames that have not returned
 *   a switch of fibers            it is among another stack's frames, or far from all
 *   the return of a tail callee that has no hooks, or whose hooks are off
 *
 * Each is dated at the record before, the last moment at which the old frames are sure. A longjmp
 * or a throw in code with hooks leaves a record for that purpose. */
#pragma once

#include "pt-decode/hooks/hook_facts.h"
#include "pt-decode/sideband/threads.h"

struct hook_stack;

/* The state of the thread that writes a ring. Zeroed, it has no stack. */
struct hook_thread {
	struct traced_thread *thread;
	struct hook_stack *stack;
	uint64_t time; /* of its last event */
	uint64_t tail_slot; /* of its last tail call */
};

/* Set `code`, `emit` and `context`, and zero the rest. */
struct hook_stacks {
	struct hook_code *code;
	/* `value` is NULL unless the edge has a value. */
	int (*emit)(struct error *err, void *context, struct hook_thread *thread, uint32_t edge,
		    const uint64_t *value);
	void *context;

	ARRAY(struct hook_stack *) all; /* the least recently entered first */
	uint64_t last_name;
};

void hook_stacks_free(struct hook_stacks *stacks);
/* Whether the record clearly belongs to the running stack. If not, it may belong to a stack that
 * another thread has run, so all threads' earlier records must be followed first. */
bool hook_stacks_is_plain(const struct hook_thread *thread, const struct hook_record *record,
			  const struct hook_facts *facts);
int hook_stacks_follow(struct error *err, struct hook_stacks *stacks, struct hook_thread *thread,
		       const struct hook_record *record, struct hook_facts *facts, uint64_t time);
/* Call this when records are missing, so that the thread's frames are no longer known. */
void hook_stacks_forget(struct hook_stacks *stacks, struct hook_thread *thread);
