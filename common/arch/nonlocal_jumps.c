#include "common/arch/nonlocal_jumps.h"

#define ENDING(before, last)                                             \
	{                                                                \
		before last, sizeof(before last) - 1, sizeof(before) - 1 \
	}

size_t find_nonlocal_jump(struct span code, size_t from)
{
	/* The routines' symbols are hidden, so they are recognised by their bytes. */
	static const struct {
		const char *bytes;
		size_t size, last;
	} endings[] = {
		/* glibc: mov %r8,%rsp; mov %r9,%rbp; perhaps a probe's nop; jmp *%rdx */
		ENDING("\x4c\x89\xc4\x4c\x89\xcd", "\xff\xe2"),
		ENDING("\x4c\x89\xc4\x4c\x89\xcd\x90", "\xff\xe2"),
		/* musl: mov 48(%rdi),%rsp; jmp *56(%rdi) */
		ENDING("\x4c\x8b\x7f\x28\x48\x8b\x67\x30", "\xff\x67\x38"),
		/* libgcc: mov (%rbp),%rbp; mov %rcx,%rsp; pop %rcx; jmp *%rcx */
		ENDING("\x48\x8b\x6d\x00\x48\x89\xcc\x59", "\xff\xe1"),
	};
	size_t first = code.size;

	for (size_t i = 0; from < code.size && i < COUNT_OF(endings); i++) {
		const uint8_t *found = memmem(code.data + from, code.size - from, endings[i].bytes,
					      endings[i].size);

		if (found)
			first = min_u64(first, (size_t)(found - code.data) + endings[i].last);
	}
	return first;
}
