/* What a sample shows of a thread: its registers, and a copy of the top of its stack. */
#pragma once

#include <elfutils/libdw.h>

#include "common/perf/sample.h"

/* As DWARF numbers them on x86-64. */
enum dwarf_register {
	REGISTER_BP = 6,
	REGISTER_SP = 7,
	REGISTER_R14 = 14,
	REGISTER_IP = 16,
	REGISTER_COUNT
};

struct machine {
	uint64_t registers[REGISTER_COUNT];
	uint32_t known; /* a bit for each register */
	uint64_t stack_address;
	struct span stack;
};

/* False if the sample has no user registers to start from. */
bool machine_from_sample(const struct sample_layout *layout, const struct sample *sample,
			 struct machine *ret);

static inline bool machine_register(const struct machine *machine, uint64_t number, uint64_t *ret)
{
	if (number >= REGISTER_COUNT || !(machine->known >> number & 1))
		return false;
	*ret = machine->registers[number];
	return true;
}

/* False outside the stack copy. */
static inline bool machine_read(const struct machine *machine, uint64_t address, uint64_t *ret)
{
	struct cursor stack = cursor_over(machine->stack);

	cursor_take(&stack, address - machine->stack_address);
	*ret = cursor_u64(&stack);
	return !stack.overrun;
}

/* Runs a DWARF expression, in which `cfa` is the canonical frame address. False if it is malformed,
 * or needs what the sample does not hold. */
bool machine_evaluate(const struct machine *machine, const Dwarf_Op *ops, size_t count,
		      uint64_t cfa, uint64_t *ret);
