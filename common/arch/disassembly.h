/* What placing probes needs to know of x86-64 code.
 *
 * Linux emulates the instruction under a uprobe if that is a push of a register, a relative call or
 * jump, or a one-byte nop. It single-steps any other, which costs ten times as much in a virtual
 * machine. So a probe goes on the first emulated instruction of the straight run that starts at the
 * place that is meant:
 *
 *     handle:  sub  $24,%rsp     the place that is meant
 *              mov  %rdi,%rdx
 *              xor  %edi,%edi
 *              call work         the probe: the stack is 24 bytes deeper, and %rdx holds %rdi
 */
#pragma once

#include "common/arch/registers.h"
#include "common/util/array.h"

/* No straight run is longer. */
#define LONGEST_RUN 128

struct straight_run {
	enum {
		RUN_TO_OTHER, /* an instruction that may take long, or whose effect is not followed
			       */
		RUN_TO_EMULATED,
		RUN_TO_RETURN,
	} end;
	uint32_t length; /* up to that instruction */
	int32_t stack_change; /* of the stack pointer, by then */
	/* Where the value that each register began with is by then; GPR_COUNT if it is lost. */
	uint8_t holders[GPR_COUNT];
};

struct straight_run straight_run_from(struct span code);

struct function_shape {
	ARRAY(uint32_t) returns; /* offsets of its return instructions */
	/* Where its direct jumps lead, from the entry, if that is outside it or the entry itself.
	 */
	ARRAY(int64_t) exits;
	bool jumps_indirectly;
	uint32_t first_target; /* the lowest offset after the entry that it jumps to, or its size */
};

/* Returns 1, 0 if the bytes are not instructions from end to end, or -1. */
int function_shape_of(struct error *err, struct span code, struct function_shape *ret);
void function_shape_free(struct function_shape *shape);
