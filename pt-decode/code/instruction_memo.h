/* Caches Zydis's results, keyed by an instruction's head: the bytes before any displacement or
 * immediate. Even a large program has only a few thousand distinct heads. */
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
