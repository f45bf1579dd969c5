/* What the recorder needs to know about x86-64 code in order to place probes.
 *
 * Linux emulates the instruction under a uprobe if that is a push of a register, a relative call or
 * jump, or a one-byte nop. It single-steps any other, which costs ten times as much in a virtual
 * machine. So a probe goes on the first emulated instruction of the straight run that starts at the
 * place that is meant:
 *
 *     handle:  sub  $24,%rsp     the place that is meant
 *              mov  %rdi,%rdx
 *              xor  %edi,%edi
 *              call work         the probe: the stack is 24 bytes deeper, and %rdx holds %rdi */
#pragma once

#include "common/arch/registers.h"
#include "common/util/array.h"

/* No straight run is longer. */
#define LONGEST_RUN 128

struct straight_run {
	enum {
		/* Ends at an instruction that may take long, or whose effect is not tracked. */
		RUN_TO_OTHER,
		RUN_TO_EMULATED,
		RUN_TO_RETURN,
	} end;
	uint32_t length; /* in bytes, up to the instruction that ends the run */
	int32_t stack_change; /* how far the stack pointer has moved by then */
	/* For each register: the register that holds its original value by then, or GPR_COUNT if
	 * none does. */
	uint8_t holders[GPR_COUNT];
};

struct straight_run straight_run_from(struct span code);

struct function_shape {
	ARRAY(uint32_t) returns; /* offsets of its return instructions */
	/* The targets of its direct jumps that lead outside it or back to its entry, as offsets
	 * from the entry. */
	ARRAY(int64_t) exits;
	bool jumps_indirectly;
	uint32_t first_target; /* the lowest offset after the entry that it jumps to, or its size */
};

/* Returns 1, or 0 if some of the bytes are not valid instructions, or -1. */
int function_shape_of(struct error *err, struct span code, struct function_shape *ret);
void function_shape_free(struct function_shape *shape);
