/* Remembers what Zydis said of an instruction, by its head: the bytes before any displacement or
 * immediate. A large program has only a few thousand heads. */
#pragma once

#include "pt-decode/code/instruction.h"

enum {
	MEMO_BITS = 14
};

/* Zeroed, it is empty. */
struct instruction_memo {
	uint64_t entries[1 << MEMO_BITS];
};

/* The same as instruction_decode. */
struct instruction instruction_recall(struct instruction_memo *memo, struct span code,
				      uint64_t address, enum cpu_mode mode);
