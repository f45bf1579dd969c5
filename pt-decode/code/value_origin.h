/* Finds where a value comes from, by following every path through its function backwards. The trace
 * holds no registers, so only the code can tell. */
#pragma once

#include "pt-decode/code/space.h"

enum value_kind {
	VALUE_UNKNOWN,
	VALUE_CONSTANT,
	VALUE_IN_REGISTER,
	VALUE_ON_STACK
};

/* The low 32 bits of a value. It has no padding, so that it can be part of a key. */
struct value {
	uint32_t kind;
	int32_t number; /* the constant, the register as x86 encodes it, or the offset from rsp */
};

#define VALUE_IN_RAX ((struct value){ VALUE_IN_REGISTER, 0 })

/* Takes a value as it is just before the x86-64 instruction at `at`, and gives it as it was at the
 * entry of that function. It becomes unknown unless all paths agree. */
int value_trace_to_entry(struct error *err, const struct code_address *at, struct value *value);
