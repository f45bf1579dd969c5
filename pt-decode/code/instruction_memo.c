#include "pt-decode/code/instruction_memo.h"

#include "common/util/cursor.h"

/* An entry is a tag, above the instruction's class and size. */
enum {
	LONGEST_HEAD = 5,
	SIZE_BITS = 4,
	CLASS_BITS = 4,
	FACT_BITS = SIZE_BITS + CLASS_BITS
};

/* A tag has the head in its top bytes, and the head's size below. */
static uint64_t tag_of(uint64_t first_bytes, size_t head_size)
{
	return first_bytes << (64 - 8 * head_size) | head_size << FACT_BITS;
}

static uint64_t *entry_for(struct instruction_memo *memo, uint64_t tag)
{
	return &memo->entries[(tag >> 24 ^ tag) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - MEMO_BITS)];
}

static struct instruction from_entry(uint64_t entry, struct span code, uint64_t address)
{
	struct instruction found = { .size = entry & ((1 << SIZE_BITS) - 1),
				     .class = entry >> SIZE_BITS & ((1 << CLASS_BITS) - 1),
				     .head_size = entry >> FACT_BITS & 7 };

	if (instruction_is_direct(found)) {
		struct cursor rest = cursor_within(code, found.head_size, sizeof(uint64_t));
		unsigned spare_bits = 64 - 8 * (found.size - found.head_size);

		found.target = address + found.size +
			       (uint64_t)((int64_t)(cursor_u64(&rest) << spare_bits) >> spare_bits);
	}
	return found;
}

struct instruction instruction_recall(struct instruction_memo *memo, struct span code,
				      uint64_t address, enum cpu_mode mode)
{
	struct cursor bytes = cursor_over(code);
	uint64_t first_bytes = cursor_u64(&bytes), entry = 0;

	/* Branch targets wrap outside 64-bit mode, which from_entry does not handle. */
	if (code.size < INSTRUCTION_MOST_BYTES || mode != MODE_64_BIT)
		return instruction_decode(code, address, mode);
		/* No head is a prefix of another, so at most one size matches. Trying them all
		 * avoids a mispredicted branch. */
#pragma GCC unroll 5
	for (size_t size = 1; size <= LONGEST_HEAD; size++) {
		uint64_t tag = tag_of(first_bytes, size), tried = *entry_for(memo, tag);

		entry |= tried & -(uint64_t)((tried ^ tag) < 1 << FACT_BITS);
	}
	if (likely(entry))
		return from_entry(entry, code, address);
	struct instruction found = instruction_decode(code, address, mode);

	if (found.head_size && found.head_size <= LONGEST_HEAD) {
		uint64_t tag = tag_of(first_bytes, found.head_size);

		*entry_for(memo, tag) = tag | (uint64_t)found.class << SIZE_BITS | found.size;
	}
	return found;
}
