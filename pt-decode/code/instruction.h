/* What the decoder needs to know about an instruction in order to follow a trace. */
#pragma once

#include <Zydis/Zydis.h>

#include "common/util/buffer.h"
#include "pt-decode/code/cpu_mode.h"

enum instruction_class {
	CLASS_OTHER,
	CLASS_PTWRITE,
	CLASS_WRITES_CR3,
	/* Branches, from here on. The first two need no trace. */
	CLASS_JUMP,
	CLASS_CALL,
	CLASS_CONDITIONAL,
	CLASS_RETURN,
	CLASS_INDIRECT_JUMP,
	CLASS_INDIRECT_CALL,
	/* Far branches, from here on. */
	CLASS_SYSCALL,
	CLASS_TRAP, /* int3, int n */
	CLASS_KERNEL_RETURN,
	CLASS_VM_ENTRY,
	CLASS_FAR,
};

struct instruction {
	uint64_t target; /* of a direct branch */
	uint8_t size; /* 0 if the bytes are not a valid instruction */
	uint8_t class;
	uint8_t head_size; /* how many of its first bytes decide its size and class; or 0 */
	bool is_beyond_libipt; /* too new for libipt, or a branch that libipt gets wrong */
};

static inline bool instruction_is_direct(struct instruction instruction)
{
	return instruction.class >= CLASS_JUMP && instruction.class <= CLASS_CONDITIONAL;
}

struct instruction instruction_decode(struct span code, uint64_t address, enum cpu_mode mode);

/* Decodes the operands too. Returns false if Zydis does not know the bytes. */
bool instruction_decode_fully(struct span code, enum cpu_mode mode,
			      ZydisDecodedInstruction *decoded,
			      ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]);

static inline bool operand_is_register(const ZydisDecodedOperand *operand, ZydisRegister wanted)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == wanted;
}

/* In AT&T syntax, as objdump and perf show it. */
void instruction_disassemble(struct span code, uint64_t address, enum cpu_mode mode,
			     struct buffer *text);
