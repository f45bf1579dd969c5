/* Reads a goroutine in the target's memory. */
#pragma once

#include "pt-record/system/process_memory.h"

/* The start of the Go runtime's struct g, which has been the same since Go 1.5. */
struct goroutine {
	uint64_t stack_low, stack_high, guards[2], panic, defer;
	uint64_t thread; /* 0 while it is parked */
	uint64_t saved_stack_pointer, saved_instruction_pointer;
};

static inline bool goroutine_read(uint32_t pid, uint64_t address, struct goroutine *ret)
{
	return memory_read(pid, address, ret, sizeof(*ret)) == sizeof(*ret);
}
