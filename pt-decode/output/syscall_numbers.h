/* Gives system calls their numbers. The code around a `syscall` often sets it. But glibc since
 * 2.41, musl and syscall(2) take it as an argument, and make many kinds of call at one address:
 *
 *	read:                       push $0; call __syscall_cancel
 *	__syscall_cancel:           push 0x18(%rsp); call __internal_syscall_cancel
 *	__internal_syscall_cancel:  mov 0x10(%rsp),%rax; syscall
 *
 * So rax is traced back through the code, and from each function's entry into the caller that the
 * thread's last events show. A `syscall` has an edge for each number that is found. */
#pragma once

#include "pt-decode/code/value_origin.h"
#include "pt-decode/output/definitions.h"

enum {
	RECENT_EDGE_COUNT = 256
};

/* The edges of a thread's last events, as a ring. */
struct recent_edges {
	uint32_t ids[RECENT_EDGE_COUNT];
	uint64_t count;
};

/* Caches. Zeroed, they are empty. */
struct syscall_numbers {
	struct intern questions; /* an edge, and a value just before it */
	ARRAY(struct value) answers; /* that value at its function's entry, from question 1 on */
	struct map numbered_edges; /* by the bare edge and the number */
};

void syscall_numbers_deinit(struct syscall_numbers *numbers);

void recent_edges_add(struct recent_edges *recent, const struct batch *batch);

/* Changes the edges of the batch's system calls. `recent` has the events before the batch. */
int syscall_numbers_fill(struct error *err, struct syscall_numbers *numbers,
			 struct definitions *definitions, const struct recent_edges *recent,
			 struct batch *batch);
