#include "pt-decode/samples/machine.h"

#include <dwarf.h>

enum {
	OPERAND_LIMIT = 16
};

struct operands {
	uint64_t items[OPERAND_LIMIT];
	size_t count;
};

bool machine_from_sample(const struct sample_layout *layout, const struct sample *sample,
			 struct machine *ret)
{
	/* DWARF's register number plus 1, indexed by perf's. */
	static const uint8_t numbers[] = {
		[PERF_REG_X86_AX] = 1,
		[PERF_REG_X86_DX] = 2,
		[PERF_REG_X86_CX] = 3,
		[PERF_REG_X86_BX] = 4,
		[PERF_REG_X86_SI] = 5,
		[PERF_REG_X86_DI] = 6,
		[PERF_REG_X86_BP] = 7,
		[PERF_REG_X86_SP] = 8,
		[PERF_REG_X86_R8] = 9,
		10,
		11,
		12,
		13,
		14,
		15,
		16,
		[PERF_REG_X86_IP] = 17,
	};
	struct cursor values = cursor_over(sample->registers);

	*ret = (struct machine){ 0 };
	for (uint64_t mask = layout->user_registers; mask && cursor_left(&values);
	     mask &= mask - 1) {
		size_t number = (size_t)__builtin_ctzll(mask);
		uint64_t value = cursor_u64(&values);

		if (number >= COUNT_OF(numbers) || !numbers[number])
			continue;
		ret->registers[numbers[number] - 1] = value;
		ret->known |= 1u << (numbers[number] - 1);
	}
	/* 32-bit code numbers its registers otherwise, and is not unwound. */
	if (sample->register_abi == PERF_SAMPLE_REGS_ABI_64 &&
	    machine_register(ret, REGISTER_SP, &ret->stack_address))
		ret->stack = sample->stack;
	return ret->known >> REGISTER_IP & 1;
}

static bool push(struct operands *operands, uint64_t value)
{
	if (operands->count == OPERAND_LIMIT)
		return false;
	operands->items[operands->count++] = value;
	return true;
}

static bool push_register(const struct machine *machine, struct operands *operands, uint64_t number,
			  uint64_t offset)
{
	uint64_t value;

	return machine_register(machine, number, &value) && push(operands, value + offset);
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
	switch (atom) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_or:
		*left |= right;
		return true;
	case DW_OP_shl:
		*left = right < 64 ? *left << right : 0;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	case DW_OP_drop:
		return true;
	default:
		return false;
	}
}

/* Handles the operations that compilers, linkers and hand-written assembly put in unwind tables. */
static bool run(const struct machine *machine, const Dwarf_Op *op, uint64_t cfa,
		struct operands *operands)
{
	uint64_t *top = operands->count ? &operands->items[operands->count - 1] : NULL;

	switch (op->atom) {
	case DW_OP_call_frame_cfa:
		return push(operands, cfa);
	case DW_OP_lit0 ... DW_OP_lit31:
		return push(operands, op->atom - DW_OP_lit0);
	case DW_OP_const1u ... DW_OP_consts:
		return push(operands, op->number);
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(machine, operands, op->atom - DW_OP_breg0, op->number);
	case DW_OP_bregx:
		return push_register(machine, operands, op->number, op->number2);
	case DW_OP_regx:
		return push_register(machine, operands, op->number, 0);
	case DW_OP_plus_uconst:
		return top && combine(DW_OP_plus, top, op->number);
	case DW_OP_deref:
		return top && machine_read(machine, *top, top);
	case DW_OP_dup:
		return top && push(operands, *top);
	case DW_OP_stack_value:
		return true;
	default:
		if (operands->count < 2)
			return false;
		operands->count--;
		return combine(op->atom, top - 1, *top);
	}
}

bool machine_evaluate(const struct machine *machine, const Dwarf_Op *ops, size_t count,
		      uint64_t cfa, uint64_t *ret)
{
	struct operands operands;

	operands.count = 0;
	for (size_t i = 0; i < count; i++) {
		if (!run(machine, &ops[i], cfa, &operands))
			return false;
	}
	if (operands.count)
		*ret = operands.items[operands.count - 1];
	return operands.count;
}
