#include "pt-decode/code/frame_jumps.h"

#include "common/ptev/events.h"

#define BYTES(text) text, sizeof(text) - 1

struct sequence {
	const char *bytes; /* the last instructions before the jump, then the jump's first bytes */
	size_t size, before;
	unsigned flags;
};

static const struct sequence hotspot[] = {
	/* mov %r13 or %rcx, -16(%rbp), which saves the stack pointer; jmp *entry(%rbx) */
	{ BYTES("\x4c\x89\x6d\xf0\xff\x63"), 4, EDGE_ACTS_AS_CALL },
	{ BYTES("\x48\x89\x4d\xf0\xff\x63"), 4, EDGE_ACTS_AS_CALL },
	/* pop %r13; mov %rbx, %rsp; jmp *%r13 */
	{ BYTES("\x41\x5d\x48\x8b\xe3\x41\xff\xe5"), 5, EDGE_ACTS_AS_RETURN },
	/* The same from a native method, and from an intrinsic. */
	{ BYTES("\x5f\x49\x8b\xe3\xff\xe7"), 4, EDGE_ACTS_AS_RETURN },
	{ BYTES("\x58\x49\x8b\xe5\xff\xe0"), 4, EDGE_ACTS_AS_RETURN },
	/* An exception leaves a frame: pop %rdx, its return address; jmp *%rbx, to the caller's
	 * handler. In between may be pop %rax, or the clearing of the thread's pending exception.
	 */
	{ BYTES("\x5a\xff\xe3"), 1, EDGE_ACTS_AS_RETURN },
	{ BYTES("\x5a\x58\xff\xe3"), 2, EDGE_ACTS_AS_RETURN },
	{ BYTES("\x49\xc7\x47\x08\0\0\0\0\xff\xe3"), 8, EDGE_ACTS_AS_RETURN },
	/* The same from optimised code, with any register: pop %rbp; pop %rdx; jmp */
	{ BYTES("\x5d\x5a\xff"), 2, EDGE_ACTS_AS_RETURN },
	{ BYTES("\x5d\x5a\x41\xff"), 2, EDGE_ACTS_AS_RETURN },
	/* leave; pop %rcx; jmp *%rcx */
	{ BYTES("\xc9\x59\xff\xe1"), 2, EDGE_ACTS_AS_RETURN },
};

/* GCC's unwinder ends with mov %rcx, %rsp; pop %rcx; jmp *%rcx. */
static const struct sequence eh_return = { BYTES("\x48\x89\xcc\x59\xff\xe1"), 4,
					   EDGE_ACTS_AS_RETURN };

static bool is_at(const struct sequence *sequence, const struct code_address *at)
{
	struct span code = code_address_bytes(at, sequence->before);

	return code.size >= sequence->size &&
	       memcmp(code.data, sequence->bytes, sequence->size) == 0;
}

unsigned frame_jump_flags(const struct code_address *at)
{
	if (!at->function)
		return 0;
	if (at->image->kind != IMAGE_JIT)
		return is_at(&eh_return, at) ? eh_return.flags : 0;
	for (size_t i = 0; i < COUNT_OF(hotspot); i++)
		if (is_at(&hotspot[i], at))
			return hotspot[i].flags;
	return 0;
}
