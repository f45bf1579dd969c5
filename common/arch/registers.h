/* The general-purpose registers of x86-64. BPF programs include this too. */
#pragma once

#include <stdint.h>

/* In the order in which a perf sample has them. */
enum general_register {
	GPR_AX,
	GPR_BX,
	GPR_CX,
	GPR_DX,
	GPR_SI,
	GPR_DI,
	GPR_BP,
	GPR_SP,
	GPR_R8,
	GPR_R9,
	GPR_R10,
	GPR_R11,
	GPR_R12,
	GPR_R13,
	GPR_R14,
	GPR_R15,
	GPR_COUNT,
	GPR_GOROUTINE = GPR_R14, /* in Go's own code */
};

#define BREAKPOINT_INSTRUCTION 0xcc

/* This many of a function's arguments are passed in registers. */
#define ARGUMENT_LIMIT 6

/* A perf sample has the instruction pointer between the first eight and the rest. */
#define SAMPLE_REGISTER_WORDS (GPR_COUNT + 1)

static inline void registers_for_sample(const uint64_t *registers, uint64_t address, uint64_t *ret)
{
	for (int i = 0; i < GPR_COUNT; i++)
		ret[i + (i >= GPR_R8)] = registers[i];
	ret[GPR_R8] = address;
}

/* A hash of the callee-saved registers. */
static inline uint64_t registers_hash_saved(const uint64_t *registers)
{
	return registers[GPR_BX] + 3 * registers[GPR_BP] + 0x10001 * registers[GPR_R12] +
	       0x1000193 * registers[GPR_R13] + 0x9e3779b1 * registers[GPR_R14] +
	       0x100000001b3 * registers[GPR_R15];
}
