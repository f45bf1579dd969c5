/* Reads the stacks of blocked threads through /proc, where the kernel has taken no sample: for a
 * thread that blocked before we attached, for an ordinary user, and while threads switch too often.
 * Nothing stops the thread. Of its registers, /proc gives only the stack and instruction pointers.
 */
#pragma once

#include "pt-record/perf/scope.h"
#include "pt-record/recording/engine.h"
#include "pt-record/system/pace.h"

/* How often to look while the kernel takes no samples. A wait of twice this length is missed only
 * if the recorder is kept off the CPU. */
#define BLOCKED_STACKS_INTERVAL (5 * NS_PER_MS)

/* Set `recorder`, `scope` and `stack_size`, and zero the rest. */
struct blocked_stacks {
	struct recorder *recorder;
	const struct event_scope *scope;
	size_t stack_size;

	struct map last_stacks; /* by tid: when it was last sampled or read off the CPU */
	struct buffer unconfirmed; /* sample records */
	note_list objects; /* the files or peers that those waits are for */
	struct pace reads, searches;
	bool is_denied;
};

/* For a thread that has not switched since we attached. */
void blocked_stacks_read_idle(struct blocked_stacks *stacks, struct thread_id thread);
/* The kernel has sampled the thread as it left the CPU. */
int blocked_stacks_note_sample(struct error *err, struct blocked_stacks *stacks, uint32_t tid,
			       uint64_t time);
/* Reads the stack of each thread whose wait has none yet. `only` limits the threads, and may be
 * NULL. Returns 1 if some are left for another time, 0 if none are, or -1. */
int blocked_stacks_read(struct error *err, struct blocked_stacks *stacks, const thread_list *only);
/* Call this once the sideband has been read again. It records the stacks of the threads that did
 * not run meanwhile. */
int blocked_stacks_confirm(struct error *err, struct blocked_stacks *stacks);
void blocked_stacks_forget_thread(struct blocked_stacks *stacks, uint32_t tid);
void blocked_stacks_free(struct blocked_stacks *stacks);
