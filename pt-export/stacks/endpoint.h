/* One end of an edge: an address, with what the stack rules need to know about the code there. */
#pragma once

#include <stdint.h>

enum code_flags {
	CODE_ENTRY = 1 << 0,
	CODE_STUB = 1 << 1,
	CODE_LAZY_STUB = 1 << 2,
	CODE_COLD = 1 << 3,
	CODE_UNBOUNDED = 1 << 4,
	CODE_GENERATED =
		1 << 5, /* in no ELF file, so a function need not be entered at its start */
	CODE_JIT = 1 << 6, /* made by a JIT compiler: the rules of jit.h apply */
	/* Near the start of a JIT function. Callers that know its class skip the first checks. */
	CODE_NEAR_ENTRY = 1 << 7,
	CODE_THROWS = 1 << 8, /* an indirect jump from here goes to an exception's handler */
	CODE_INTERPRETER = 1 << 9, /* HotSpot's, which all interpreted methods share */
	CODE_DEOPTIMIZES = 1 << 10, /* it returns into the interpreter, not to its caller */
	CODE_REBUILDS_FRAME = 1 << 11, /* called once for each frame that a deoptimisation makes */
	CODE_SEARCHES_FRAMES =
		1 << 12, /* it walks the stack for a frame that catches an exception */
	/* V8 moves a running call to another tier here. Newer releases jump into the middle of the
	 * new code, where older ones returned to it. */
	CODE_RESUMES = 1 << 13,
};

struct endpoint {
	uint64_t address;
	uint32_t location;
	/* All compilations of a JIT function share one number. In code without bounds, each
	 * location has a number of its own. */
	uint32_t function;
	uint32_t flags;
};
