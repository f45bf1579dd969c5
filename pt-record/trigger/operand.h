/* Where an argument is, and what was read there. BPF programs include this too. */
#pragma once

#include <stdbool.h>

#include "common/arch/registers.h"

struct operand {
	enum __attribute__((packed)) {
		OPERAND_UNKNOWN,
		OPERAND_REGISTER,
		OPERAND_CONSTANT,
		OPERAND_MEMORY, /* at `value` bytes from where the register points */
	} kind;
	uint8_t general_register;
	uint8_t size; /* in bytes */
	bool is_signed;
	int64_t value;
};

/* Cuts a word that was read for the operand down to its size. */
static inline uint64_t operand_narrow(const struct operand *operand, uint64_t word)
{
	unsigned unused_bits = (64 - 8 * operand->size) & 63;

	word <<= unused_bits;
	return operand->is_signed ? (uint64_t)((int64_t)word >> unused_bits) : word >> unused_bits;
}

struct argument_values {
	uint64_t values[ARGUMENT_LIMIT];
	uint8_t known; /* a bit for each value */
	bool strings_have_lengths; /* in the next argument, as in Go */
};

#define STRING_LIMIT 200

/* The extra byte beyond those shown reveals that a string was cut. The elements of a BPF array are
 * aligned to eight bytes. */
struct argument_string {
	bool is_read;
	char text[STRING_LIMIT + 2];
} __attribute__((aligned(8)));
