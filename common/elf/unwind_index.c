#include "common/elf/unwind_index.h"

/* Version 1, with a relative pointer, a 4-byte count, and pairs of 4-byte distances. */
#define HEADER "\x01\x1b\x03\x3b"

struct unwind_index unwind_index_of(const struct elf_file *file)
{
	struct elf_section section = { 0 };
	bool exists = elf_find_section(file, ".eh_frame_hdr", &section);
	struct unwind_index index = { cursor_over(section.bytes), section.header.sh_addr };

	if (exists && cursor_skip_prefix(&index.entries, HEADER))
		cursor_u64(&index.entries);
	else
		cursor_rest(&index.entries);
	return index;
}

bool unwind_index_next(struct unwind_index *index, uint64_t *ret)
{
	*ret = index->base + (uint64_t)(int32_t)cursor_u32(&index->entries);
	cursor_u32(&index->entries);
	return !index->entries.overrun;
}
