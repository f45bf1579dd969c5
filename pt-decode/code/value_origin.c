#include "pt-decode/code/value_origin.h"

#include "common/util/hash.h"
#include "pt-decode/code/instruction.h"

#define LARGEST_FUNCTION (64 * KIB)

enum {
	RAX = 0,
	RSP = 4,
	/* rbx, rbp and r12 to r15 (System V ABI) */
	CALLEE_SAVED = 1 << 3 | 1 << 5 | 0xf << 12,
	SLOT_SIZE = 8,
	LARGEST_OFFSET = 1 << 24,
	MOST_QUESTIONS = 2048
};

/* Offsets count from the function's start. */
struct step {
	uint32_t offset, size;
	uint64_t target; /* of a direct jump, else UINT64_MAX */
	bool falls_through, jumps_indirectly, is_padding;
};

/* What was this value just before that step? */
struct question {
	uint32_t step;
	struct value value;
};

struct search {
	struct span code;
	ARRAY(struct step) steps;
	ARRAY(uint32_t) jumps; /* indexes of steps */
	struct intern questions; /* also the queue */
	bool has_answer;
	struct value answer;
};

struct operation {
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static const struct value unknown = { VALUE_UNKNOWN, 0 };

static void search_deinit(struct search *search)
{
	array_free(&search->steps);
	array_free(&search->jumps);
	intern_free(&search->questions);
}

static bool decode_at(const struct search *search, uint32_t offset, struct operation *ret)
{
	struct cursor code = cursor_over(search->code);

	cursor_take(&code, offset);
	return instruction_decode_fully(cursor_rest(&code), MODE_64_BIT, &ret->decoded,
					ret->operands);
}

static int list_steps(struct error *err, struct search *search, uint64_t function_size)
{
	struct operation operation;

	for (uint32_t offset = 0; offset < function_size && decode_at(search, offset, &operation);
	     offset += operation.decoded.length) {
		ZydisMnemonic mnemonic = operation.decoded.mnemonic;
		bool jumps = mnemonic == ZYDIS_MNEMONIC_JMP ||
			     operation.decoded.meta.category == ZYDIS_CATEGORY_COND_BR;
		struct step step = {
			offset,
			operation.decoded.length,
			UINT64_MAX,
			.falls_through = mnemonic != ZYDIS_MNEMONIC_JMP &&
					 mnemonic != ZYDIS_MNEMONIC_RET &&
					 mnemonic != ZYDIS_MNEMONIC_UD2,
			.jumps_indirectly =
				jumps && operation.operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE,
			.is_padding =
				mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_INT3,
		};

		if (jumps && !step.jumps_indirectly)
			step.target = offset + step.size + operation.operands[0].imm.value.u;
		if ((jumps && ARRAY_PUSH(err, &search->jumps, (uint32_t)search->steps.count) < 0) ||
		    ARRAY_PUSH(err, &search->steps, step) < 0)
			return -1;
	}
	return 0;
}

/* -1 for any but a general register. */
static int register_of(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return -1;
	ZydisRegister whole =
		ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
		       ? (int)(whole - ZYDIS_REGISTER_RAX)
		       : -1;
}

static struct value on_stack(int64_t offset)
{
	return offset > -LARGEST_OFFSET && offset < LARGEST_OFFSET
		       ? (struct value){ VALUE_ON_STACK, (int32_t)offset }
		       : unknown;
}

static struct value value_of(const ZydisDecodedOperand *operand)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return (struct value){ VALUE_CONSTANT, (int32_t)operand->imm.value.s };
	if (operand->size < 32)
		return unknown;
	if (register_of(operand) >= 0)
		return (struct value){ VALUE_IN_REGISTER, register_of(operand) };
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RSP &&
	    operand->mem.index == ZYDIS_REGISTER_NONE)
		return on_stack(operand->mem.disp.value);
	return unknown;
}

static bool values_equal(struct value a, struct value b)
{
	return a.kind == b.kind && a.number == b.number;
}

/* A store through any pointer but rsp may be to the stack. */
static bool overwrites(const ZydisDecodedOperand *operand, struct value value)
{
	if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
		return false;
	if (value.kind == VALUE_IN_REGISTER)
		return register_of(operand) == value.number;
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return register_of(operand) == RSP;

	struct value stored = value_of(operand);

	return stored.kind != VALUE_ON_STACK || (stored.number < value.number + SLOT_SIZE &&
						 value.number < stored.number + operand->size / 8);
}

/* Gives a value as it was one instruction earlier. */
static struct value undo(const struct operation *operation, struct value value)
{
	const ZydisDecodedOperand *operands = operation->operands;
	ZydisMnemonic mnemonic = operation->decoded.mnemonic;
	bool is_on_stack = value.kind == VALUE_ON_STACK;

	switch (mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return !is_on_stack && CALLEE_SAVED >> value.number & 1 ? value : unknown;
	case ZYDIS_MNEMONIC_SYSCALL:
		if (!is_on_stack && value.number == RAX)
			return unknown;
		break;
	case ZYDIS_MNEMONIC_PUSH:
		if (is_on_stack && value.number >= 0 && operation->decoded.operand_width == 64)
			return value.number ? on_stack(value.number - SLOT_SIZE)
					    : value_of(operands);
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (is_on_stack && register_of(operands) == RSP &&
		    operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return on_stack(value.number + (mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1) *
							       operands[1].imm.value.s);
		break;
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVSXD:
		if (values_equal(value_of(operands), value))
			return value_of(&operands[1]);
		break;
	case ZYDIS_MNEMONIC_XOR:
		if (values_equal(value_of(operands), value) &&
		    values_equal(value_of(&operands[1]), value))
			return (struct value){ VALUE_CONSTANT, 0 };
		break;
	default:
		break;
	}
	for (size_t i = 0; i < operation->decoded.operand_count; i++) {
		if (overwrites(&operands[i], value))
			return unknown;
	}
	return value;
}

static void add_answer(struct search *search, struct value answer)
{
	search->answer =
		!search->has_answer || values_equal(search->answer, answer) ? answer : unknown;
	search->has_answer = true;
}

static int ask(struct error *err, struct search *search, struct question question)
{
	uint32_t number;

	if (question.value.kind != VALUE_CONSTANT && question.value.kind != VALUE_UNKNOWN)
		return intern_add(err, &search->questions, &question, sizeof(question), &number);
	add_answer(search, question.value);
	return 0;
}

static int ask_before(struct error *err, struct search *search, uint32_t step, struct value value)
{
	struct operation operation;
	bool is_decoded = decode_at(search, search->steps.items[step].offset, &operation);

	return ask(err, search,
		   (struct question){ step, is_decoded ? undo(&operation, value) : unknown });
}

/* Asks the same question of each step that can run just before this one. A jump table may lead to
 * any step that nothing falls into, and a jump may skip an instruction's prefix. */
static int ask_predecessors(struct error *err, struct search *search, struct question question)
{
	const struct step *step = &search->steps.items[question.step];
	bool is_fallen_into = question.step && step[-1].falls_through;
	bool is_reached = is_fallen_into || !question.step;

	if (!question.step)
		add_answer(search, question.value);
	if (is_fallen_into && ask_before(err, search, question.step - 1, question.value) < 0)
		return -1;
	ARRAY_EACH(index, &search->jumps) {
		const struct step *jump = &search->steps.items[*index];

		if (jump->jumps_indirectly ? is_fallen_into || !question.step
					   : jump->target - step->offset >= step->size)
			continue;
		is_reached = true;
		if (ask_before(err, search, *index, question.value) < 0)
			return -1;
	}
	/* Nothing known leads here, as with a landing pad. */
	if (!is_reached && !step->is_padding)
		add_answer(search, unknown);
	return 0;
}

static bool is_hopeless(const struct search *search)
{
	return (search->has_answer && search->answer.kind == VALUE_UNKNOWN) ||
	       search->questions.keys.count > MOST_QUESTIONS;
}

int value_trace_to_entry(struct error *err, const struct code_address *at, struct value *value)
{
	AUTO(search_deinit) struct search search = { 0 };

	if (at->function && at->function->size <= LARGEST_FUNCTION) {
		search.code = code_address_function_bytes(at);
		if (list_steps(err, &search, at->function->size) < 0)
			return -1;
	}
	for (uint32_t i = 0; i < search.steps.count; i++) {
		if (at->function->start + search.steps.items[i].offset == at->link_address &&
		    ask(err, &search, (struct question){ i, *value }) < 0)
			return -1;
	}
	for (uint32_t i = 1; i <= search.questions.keys.count && !is_hopeless(&search); i++) {
		const struct question *question = intern_key(&search.questions, i);

		if (ask_predecessors(err, &search, *question) < 0)
			return -1;
	}
	*value = is_hopeless(&search) ? unknown : search.answer;
	return 0;
}
