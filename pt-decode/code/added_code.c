#include "pt-decode/code/added_code.h"

enum {
	CHANGES_SEARCHED = 32,
	/* No displacement or immediate is longer, so a byte after this many zeros is not part of
	 * one. */
	LONGEST_OPERAND = 8,
};

static struct code_image *unused_copy(const struct process *process, uint64_t time, uint64_t start,
				      uint64_t end)
{
	size_t count = process->changes.count;
	size_t first = max_u64(process->most_applied, count - min_u64(count, CHANGES_SEARCHED));

	for (size_t i = count; i-- > first;) {
		const struct change *change = &process->changes.items[i];
		const struct mapping *range = &change->mapping;

		if (change->kind != CHANGE_MAP || range->time > time)
			return NULL;
		if (range->start >= end || range->end <= start)
			continue;
		bool is_same_range = range->start == start && range->end == end;

		return is_same_range && range->image->kind == IMAGE_JIT ? range->image : NULL;
	}
	return NULL;
}

static bool only_fills_blanks(struct span old, const uint8_t *fresh)
{
	static const uint8_t zeros[LONGEST_OPERAND + 1];
	const size_t stride = 64;

	for (size_t start = 0; start < old.size; start += stride) {
		size_t end = min_u64(start + stride, old.size);

		if (memcmp(old.data + start, fresh + start, end - start) == 0)
			continue;
		for (size_t i = start; i < end; i++) {
			if (old.data[i] != fresh[i] &&
			    (i < LONGEST_OPERAND ||
			     memcmp(old.data + i - LONGEST_OPERAND, zeros, sizeof(zeros)) != 0))
				return false;
		}
	}
	return true;
}

bool added_code_merge(struct process *process, uint64_t time, uint64_t address, struct span code)
{
	struct code_image *copy =
		time ? unused_copy(process, time, address, address + code.size) : NULL;

	if (!copy || !copy->identity.time || !only_fills_blanks(copy->bytes, code.data))
		return false;
	memcpy(copy->own_bytes.data, code.data, code.size);
	return true;
}
