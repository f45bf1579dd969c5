#include "pt-decode/code/frame_jumps.h"

#include "common/ptev/events.h"
#include "pt-decode/code/instruction.h"

#define LONGEST_EPILOGUE 48
#define BYTES(text) text, sizeof(text) - 1

struct sequence {
	const char *bytes; /* the last instructions before the jump, then the jump's first bytes */
	size_t size, before;
	unsigned flags;
};

static const struct sequence hotspot[] = {
	/* mov %r13 or %rcx, -16(%rbp), which saves the stack pointer; jmp *entry(%rbx) */
	{ BYTES("\x4c\x89\x6d\xf0\xff\x63"), 4, EDGE_ACTS_AS_CALL },
	{ BYTES("\x48\x89\x4d\xf0\xff\x63"), 4, EDGE_ACTS_AS_CALL },
	/* An exception leaves a frame: pop %rdx, its return address; jmp *%rbx, to the caller's
	 * handler. In between may be pop %rax, or the clearing of the thread's pending exception.
	 */
	{ BYTES("\x5a\xff\xe3"), 1, EDGE_ACTS_AS_RETURN },
	{ BYTES("\x5a\x58\xff\xe3"), 2, EDGE_ACTS_AS_RETURN },
	{ BYTES("\x49\xc7\x47\x08\0\0\0\0\xff\xe3"), 8, EDGE_ACTS_AS_RETURN },
	/* The same from optimised code, with any register: pop %rbp; pop %rdx; jmp */
	{ BYTES("\x5d\x5a\xff"), 2, EDGE_ACTS_AS_RETURN },
	{ BYTES("\x5d\x5a\x41\xff"), 2, EDGE_ACTS_AS_RETURN },
	/* leave; pop %rcx; jmp *%rcx */
	{ BYTES("\xc9\x59\xff\xe1"), 2, EDGE_ACTS_AS_RETURN },
};

/* GCC's unwinder ends with mov %rcx, %rsp; pop %rcx; jmp *%rcx. */
static const struct sequence eh_return = { BYTES("\x48\x89\xcc\x59\xff\xe1"), 4,
					   EDGE_ACTS_AS_RETURN };

static bool is_at(const struct sequence *sequence, const struct code_address *at)
{
	struct span code = code_address_bytes(at, sequence->before);

	return code.size >= sequence->size &&
	       memcmp(code.data, sequence->bytes, sequence->size) == 0;
}

/* Whether the code pops a register, gives the caller its stack pointer back, and runs on to a jump
 * through that register, `length` bytes from its start. */
static bool is_epilogue(struct span code, size_t length)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisRegister popped = ZYDIS_REGISTER_NONE;

	for (size_t at = 0, count = 0; at <= length; at += decoded.length, count++) {
		struct cursor rest = cursor_over(code);

		cursor_take(&rest, at);
		if (!instruction_decode_fully(cursor_rest(&rest), MODE_64_BIT, &decoded, operands))
			return false;
		if (!count) {
			if (decoded.mnemonic != ZYDIS_MNEMONIC_POP ||
			    operands[0].type != ZYDIS_OPERAND_TYPE_REGISTER)
				return false;
			popped = operands[0].reg.value;
		} else if (count == 1) {
			if (decoded.mnemonic != ZYDIS_MNEMONIC_MOV ||
			    !operand_is_register(&operands[0], ZYDIS_REGISTER_RSP))
				return false;
		} else if (decoded.mnemonic == ZYDIS_MNEMONIC_JMP ||
			   (decoded.operand_count && operand_is_register(&operands[0], popped))) {
			return at == length && operand_is_register(&operands[0], popped);
		}
	}
	return false;
}

/* Releases differ in the register, and in what they do before the jump: since JDK 19 that is to see
 * to virtual threads. A copy of code may begin in the middle of all this, but nothing else in
 * HotSpot jumps through %r13. */
static bool returns_from_method(const struct code_address *at)
{
	struct cursor jump = cursor_over(code_address_bytes(at, 0));

	for (size_t back = 1; back <= LONGEST_EPILOGUE; back++) {
		struct span code = code_address_bytes(at, back);

		if (!code.size)
			return cursor_skip_prefix(&jump, "\x41\xff\xe5");
		if (is_epilogue(code, back))
			return true;
	}
	return false;
}

unsigned frame_jump_flags(const struct code_address *at)
{
	if (!at->function)
		return 0;
	if (at->image->kind != IMAGE_JIT)
		return is_at(&eh_return, at) ? eh_return.flags : 0;
	for (size_t i = 0; i < COUNT_OF(hotspot); i++)
		if (is_at(&hotspot[i], at))
			return hotspot[i].flags;
	return returns_from_method(at) ? EDGE_ACTS_AS_RETURN : 0;
}
