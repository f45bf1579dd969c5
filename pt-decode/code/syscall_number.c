#include "pt-decode/code/syscall_number.h"

#include <sys/syscall.h>

#include "pt-decode/code/instruction.h"

#define LARGEST_FUNCTION (64 * KIB)
#define SIGRETURN_OFFSET 8

enum {
	REGISTER_COUNT = 16,
	VALUE_UNSET = -2,
	VALUE_UNKNOWN = -1
};

/* One pass over the function in address order, with no search of its paths. */
struct sweep {
	uint64_t call_address;
	int64_t current[REGISTER_COUNT]; /* a constant, as far as straight-line code shows */
	uint64_t set_at[REGISTER_COUNT]; /* the first instruction that this constant depends on */
	int64_t only_value[REGISTER_COUNT]; /* the one constant that the function ever gives it */
	int copied_from; /* the register that rax was last copied from, or -1 */
	uint64_t last_join; /* the last jump target up to the call */
	int64_t number;
	int number_copied_from;
	uint64_t number_set_at, rax_written_at;
};

static int register_index(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return -1;
	ZydisRegister whole =
		ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
		       ? (int)(whole - ZYDIS_REGISTER_RAX)
		       : -1;
}

static void note_write(struct sweep *sweep, uint64_t address,
		       const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
		       int written)
{
	bool is_whole_target = decoded->operand_count_visible == 2 &&
			       register_index(&operands[0]) == written && operands[0].size >= 32;
	bool is_move = is_whole_target && decoded->mnemonic == ZYDIS_MNEMONIC_MOV;
	int source = is_whole_target ? register_index(&operands[1]) : -1;
	int64_t value = VALUE_UNKNOWN;

	sweep->set_at[written] = address;
	if (is_move && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	    operands[1].imm.value.u < 4096) {
		value = operands[1].imm.value.s;
	} else if (is_move && source >= 0) {
		value = sweep->current[source];
		sweep->set_at[written] = sweep->set_at[source];
	} else if (decoded->mnemonic == ZYDIS_MNEMONIC_XOR && source == written) {
		value = 0;
	}
	sweep->current[written] = value;
	if (written == 0 && address < sweep->call_address) {
		sweep->copied_from = is_move ? source : -1;
		sweep->rax_written_at = address;
	}
	/* A pop in the epilogue only gives the caller its value back. */
	if (decoded->mnemonic != ZYDIS_MNEMONIC_POP)
		sweep->only_value[written] =
			!(is_move && source >= 0) && (sweep->only_value[written] == VALUE_UNSET ||
						      sweep->only_value[written] == value)
				? value
				: VALUE_UNKNOWN;
}

static void note_instruction(struct sweep *sweep, uint64_t address,
			     const ZydisDecodedInstruction *decoded,
			     const ZydisDecodedOperand *operands)
{
	ZyanU64 target;

	if (address == sweep->call_address) {
		sweep->number = sweep->current[0];
		sweep->number_set_at = sweep->set_at[0];
		sweep->number_copied_from = sweep->copied_from;
	}
	if (decoded->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE &&
	    operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	    ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(decoded, operands, address, &target)) &&
	    target <= sweep->call_address)
		sweep->last_join = max_u64(sweep->last_join, target);
	for (size_t i = 0; i < decoded->operand_count; i++) {
		if ((operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
		    register_index(&operands[i]) >= 0)
			note_write(sweep, address, decoded, operands, register_index(&operands[i]));
	}
	if (decoded->mnemonic == ZYDIS_MNEMONIC_SYSCALL ||
	    decoded->mnemonic == ZYDIS_MNEMONIC_CALL || decoded->mnemonic == ZYDIS_MNEMONIC_JMP ||
	    decoded->mnemonic == ZYDIS_MNEMONIC_RET) {
		sweep->current[0] = VALUE_UNKNOWN;
		sweep->copied_from = -1;
	}
}

/* The unwind entry of glibc's begins a byte early, where a sweep would misread it. */
static bool is_signal_trampoline(struct cursor code)
{
	static const uint8_t expected[] = { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05 };
	const uint8_t *bytes = cursor_take(&code, 1 + sizeof(expected));

	return bytes && memcmp(bytes + 1, expected, sizeof(expected)) == 0;
}

uint32_t syscall_number_at(const struct code_address *at)
{
	struct sweep sweep = { .call_address = at->link_address,
			       .number = VALUE_UNKNOWN,
			       .copied_from = -1,
			       .number_copied_from = -1 };
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	uint64_t address = at->function->start;

	if (at->function->size > LARGEST_FUNCTION)
		return 0;
	struct cursor code = cursor_over(code_address_function_bytes(at));

	if (at->link_address == address + SIGRETURN_OFFSET && is_signal_trampoline(code))
		return SYS_rt_sigreturn + 1;
	for (size_t i = 0; i < REGISTER_COUNT; i++) {
		sweep.current[i] = VALUE_UNKNOWN;
		sweep.only_value[i] = VALUE_UNSET;
	}
	for (; address - at->function->start < at->function->size; address += decoded.length) {
		if (!instruction_decode_fully((struct span){ code.position, cursor_left(&code) },
					      MODE_64_BIT, &decoded, operands))
			break;
		note_instruction(&sweep, address, &decoded, operands);
		cursor_take(&code, decoded.length);
	}
	if (sweep.number >= 0 && sweep.last_join <= sweep.number_set_at)
		return (uint32_t)sweep.number + 1;
	/* A retry loop keeps the number in another register, and copies it before each try. */
	if (sweep.number_copied_from >= 0 && sweep.last_join <= sweep.rax_written_at &&
	    sweep.only_value[sweep.number_copied_from] >= 0)
		return (uint32_t)sweep.only_value[sweep.number_copied_from] + 1;
	return 0;
}
