#include "pt-decode/samples/prologue.h"

#include "pt-decode/code/instruction.h"

#define PROLOGUE_LIMIT 48 /* instructions */

static bool has_bounds(const struct code_address *at)
{
	return at->function && !(at->function->flags & (FUNCTION_UNBOUNDED | FUNCTION_COLD));
}

bool function_may_keep_frame_pointer(const struct code_address *at)
{
	if (!has_bounds(at) || at->image->kind != IMAGE_ELF)
		return true;
	struct span code = code_address_function_bytes(at);

	/* mov %rsp,%rbp has two encodings. */
	return !code.size || memmem(code.data, code.size, "\x48\x89\xe5", 3) ||
	       memmem(code.data, code.size, "\x48\x8b\xec", 3);
}

bool function_has_epilogue(const struct code_address *at)
{
	struct cursor code =
		cursor_over(has_bounds(at) ? code_address_function_bytes(at) : NO_BYTES);
	enum cpu_mode mode = at->image->elf->is_32_bit ? MODE_32_BIT : MODE_64_BIT;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;

	for (struct cursor rest = code;
	     instruction_decode_fully(cursor_rest(&rest), mode, &decoded, operands); rest = code) {
		if (decoded.mnemonic == ZYDIS_MNEMONIC_RET ||
		    decoded.mnemonic == ZYDIS_MNEMONIC_POP)
			return true;
		cursor_take(&code, decoded.length);
	}
	return false;
}

uint64_t prologue_frame_size(const struct code_address *at)
{
	struct cursor code =
		cursor_over(has_bounds(at) ? code_address_function_bytes(at) : NO_BYTES);
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	bool has_frame = false;
	uint64_t size = 0;

	for (unsigned count = 0; count < PROLOGUE_LIMIT; count++) {
		struct cursor rest = code;

		if (!instruction_decode_fully(cursor_rest(&rest), MODE_64_BIT, &decoded,
					      operands) ||
		    (has_frame && decoded.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE))
			break;
		cursor_take(&code, decoded.length);
		if (decoded.mnemonic == ZYDIS_MNEMONIC_MOV)
			has_frame |= operand_is_register(&operands[0], ZYDIS_REGISTER_RBP) &&
				     operand_is_register(&operands[1], ZYDIS_REGISTER_RSP);
		else if (has_frame && decoded.mnemonic == ZYDIS_MNEMONIC_PUSH)
			size += sizeof(uint64_t);
		else if (has_frame && decoded.operand_count == 3 &&
			 operand_is_register(&operands[0], ZYDIS_REGISTER_RSP) &&
			 operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			size += decoded.mnemonic == ZYDIS_MNEMONIC_SUB	 ? operands[1].imm.value.u
				: decoded.mnemonic == ZYDIS_MNEMONIC_ADD ? -operands[1].imm.value.u
									 : 0;
	}
	return size;
}
