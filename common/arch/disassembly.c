#include "common/arch/disassembly.h"

/* This uses Capstone. Zydis, which the decoder uses, has no static library in Debian, and the
 * static build of pt-record needs one. */
#include <capstone/capstone.h>

struct disassembler {
	csh handle;
	cs_insn *instruction; /* NULL if there was no memory */
	struct span rest;
	uint64_t offset;
};

static struct disassembler disassembler_open(struct span code)
{
	struct disassembler opened = { .rest = code };

	if (cs_open(CS_ARCH_X86, CS_MODE_64, &opened.handle) == CS_ERR_OK &&
	    cs_option(opened.handle, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK)
		opened.instruction = cs_malloc(opened.handle);
	return opened;
}

static void disassembler_close(struct disassembler *disassembler)
{
	if (disassembler->instruction)
		cs_free(disassembler->instruction, 1);
	cs_close(&disassembler->handle);
}

static bool disassemble_next(struct disassembler *at)
{
	return at->instruction && cs_disasm_iter(at->handle, &at->rest.data, &at->rest.size,
						 &at->offset, at->instruction);
}

static bool is_in_group(const struct disassembler *at, unsigned group)
{
	return cs_insn_group(at->handle, at->instruction, group);
}

/* GPR_COUNT for any other kind of register. */
static unsigned general_register_of(unsigned name)
{
	static const uint16_t names[GPR_COUNT][5] = {
		{ X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH },
		{ X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH },
		{ X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH },
		{ X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH },
		{ X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL },
		{ X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL },
		{ X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL },
		{ X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL },
		{ X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B },
		{ X86_REG_R9, X86_REG_R9D, X86_REG_R9W, X86_REG_R9B },
		{ X86_REG_R10, X86_REG_R10D, X86_REG_R10W, X86_REG_R10B },
		{ X86_REG_R11, X86_REG_R11D, X86_REG_R11W, X86_REG_R11B },
		{ X86_REG_R12, X86_REG_R12D, X86_REG_R12W, X86_REG_R12B },
		{ X86_REG_R13, X86_REG_R13D, X86_REG_R13W, X86_REG_R13B },
		{ X86_REG_R14, X86_REG_R14D, X86_REG_R14W, X86_REG_R14B },
		{ X86_REG_R15, X86_REG_R15D, X86_REG_R15W, X86_REG_R15B },
	};

	for (unsigned number = 0; name != X86_REG_INVALID && number < GPR_COUNT; number++) {
		for (size_t i = 0; i < COUNT_OF(names[0]); i++) {
			if (names[number][i] == name)
				return number;
		}
	}
	return GPR_COUNT;
}

/* As branch_setup_xol_ops and push_setup_xol_ops in Linux's arch/x86/kernel/uprobes.c. */
static bool is_emulated(const cs_insn *instruction)
{
	const uint8_t *code = instruction->bytes;

	return code[0] == 0x90 || code[0] == 0xe8 || code[0] == 0xe9 || code[0] == 0xeb ||
	       (code[0] & 0xf0) == 0x70 || (code[0] == 0x0f && (code[1] & 0xf0) == 0x80) ||
	       (code[code[0] == 0x41] & 0xf8) == 0x50;
}

static bool is_whole_register(const cs_x86_op *operand)
{
	return operand->type == X86_OP_REG && operand->size == sizeof(uint64_t);
}

/* Whether the instruction is quick, and writes nothing but the flags and its first operand. */
static bool is_plain(const struct disassembler *at)
{
	static const char *const prefixes[] = {
		"mov", "vmov", "cmov", "set", "cvt", "endbr", "nop"
	};
	static const char *const names[] = {
		"lea",	"add", "sub",  "and",	"or",	 "xor",	 "not",	       "neg",
		"inc",	"dec", "shl",  "shr",	"sar",	 "rol",	 "ror",	       "cmp",
		"test", "pop", "pxor", "xorps", "vpxor", "cdqe", "vzeroupper", "imul"
	};
	const cs_insn *instruction = at->instruction;
	const cs_x86 *detail = &instruction->detail->x86;
	bool is_known = false;

	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		is_known |= starts_with(instruction->mnemonic, prefixes[i]);
	for (size_t i = 0; i < COUNT_OF(names); i++)
		is_known |= strcmp(instruction->mnemonic, names[i]) == 0;
	/* String moves and the one-operand imul write registers that they do not name. */
	return is_known && (detail->opcode[0] & 0xfe) != 0xa4 &&
	       (instruction->id != X86_INS_IMUL || detail->op_count > 1);
}

/* The register that a plain instruction writes, or GPR_COUNT. */
static unsigned register_written(const cs_insn *instruction)
{
	const cs_x86 *detail = &instruction->detail->x86;

	if (instruction->id == X86_INS_CDQE)
		return GPR_AX;
	if (!detail->op_count || detail->operands[0].type != X86_OP_REG ||
	    instruction->id == X86_INS_CMP || instruction->id == X86_INS_TEST)
		return GPR_COUNT;
	return general_register_of(detail->operands[0].reg);
}

/* Applies a plain instruction. `origins` says, for each register, whose original value it holds.
 * Returns false if the stack pointer can no longer be tracked. */
static bool follow_plain(const cs_insn *instruction, struct straight_run *run, uint8_t *origins)
{
	const cs_x86_op *operands = instruction->detail->x86.operands;
	unsigned written = register_written(instruction);
	bool is_sum = instruction->id == X86_INS_ADD || instruction->id == X86_INS_SUB;

	if (written == GPR_SP) {
		if (!is_sum || operands[1].type != X86_OP_IMM || labs(operands[1].imm) > INT16_MAX)
			return false;
		run->stack_change +=
			instruction->id == X86_INS_ADD ? operands[1].imm : -operands[1].imm;
		return true;
	}
	if (instruction->id == X86_INS_POP)
		run->stack_change += operands[0].size;
	if (written == GPR_COUNT)
		return true;

	unsigned source = instruction->id == X86_INS_MOV && is_whole_register(&operands[1])
				  ? general_register_of(operands[1].reg)
				  : GPR_COUNT;

	origins[written] = source == GPR_COUNT || source == GPR_SP ? GPR_COUNT : origins[source];
	return true;
}

struct straight_run straight_run_from(struct span code)
{
	AUTO(disassembler_close)
	struct disassembler at =
		disassembler_open((struct span){ code.data, min_u64(code.size, LONGEST_RUN) });
	struct straight_run run = { .end = RUN_TO_OTHER };
	uint8_t origins[GPR_COUNT];

	for (size_t i = 0; i < GPR_COUNT; i++)
		origins[i] = (uint8_t)i;
	for (; disassemble_next(&at); run.length = (uint32_t)at.offset) {
		if (is_emulated(at.instruction))
			run.end = RUN_TO_EMULATED;
		else if (at.instruction->id == X86_INS_RET && !at.instruction->detail->x86.op_count)
			run.end = RUN_TO_RETURN;
		if (run.end != RUN_TO_OTHER || !is_plain(&at) ||
		    !follow_plain(at.instruction, &run, origins))
			break;
	}
	memset(run.holders, GPR_COUNT, sizeof(run.holders));
	for (size_t i = 0; i < GPR_COUNT; i++) {
		if (origins[i] != GPR_COUNT)
			run.holders[origins[i]] = (uint8_t)i;
	}
	return run;
}

int function_shape_of(struct error *err, struct span code, struct function_shape *ret)
{
	AUTO(disassembler_close) struct disassembler at = disassembler_open(code);

	*ret = (struct function_shape){ .first_target = (uint32_t)code.size };
	while (disassemble_next(&at)) {
		const cs_x86_op *target = at.instruction->detail->x86.operands;

		if (at.instruction->id == X86_INS_RET &&
		    ARRAY_PUSH(err, &ret->returns, (uint32_t)at.instruction->address) < 0)
			return -1;
		if (!is_in_group(&at, CS_GRP_JUMP))
			continue;
		if (target->type == X86_OP_IMM && target->imm > 0 &&
		    (uint64_t)target->imm < code.size) {
			ret->first_target = (uint32_t)min_u64(ret->first_target, target->imm);
			continue;
		}
		ret->jumps_indirectly |= target->type != X86_OP_IMM;
		if (target->type == X86_OP_IMM && ARRAY_PUSH(err, &ret->exits, target->imm) < 0)
			return -1;
	}
	return !at.rest.size;
}

void function_shape_free(struct function_shape *shape)
{
	array_free(&shape->returns);
	array_free(&shape->exits);
}
