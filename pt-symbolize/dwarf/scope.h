/* What DWARF says about an address. */
#pragma once

#include "common/util/array.h"

/* Its strings live as long as the debug information. */
struct source_position {
	const char *folder; /* to put before `file`, or NULL */
	const char *file; /* NULL if unknown */
	uint32_t line;
};

/* A real function, or one inlined copy of a function. */
struct scope {
	uint64_t key; /* unique among the scopes of all open files */
	const char *name; /* mangled if the language mangles; NULL if unknown */
	struct source_position position; /* of the inlined call, or of the function's definition */
};

/* Innermost first. The last one is the real function. */
typedef ARRAY(struct scope) scope_list;
