/* Tells whether a symbol is code of the function that a user named, and what the compiler made of
 * the function there. */
#pragma once

#include "common/util/buffer.h"

/* In the order of importance. */
enum copy_kind {
	COPY_BOUND, /* the symbol version that the program asks for */
	COPY_SHAPE, /* of a generic Go function, with a dictionary before its arguments */
	COPY_PLAIN, /* the function, an overload, or an instance of a template */
	COPY_RENAMED, /* f.lto_priv.0, f.llvm.7, f.avx2 */
	COPY_CLONE, /* f.constprop.0, f.isra.0: its arguments may have moved */
	COPY_PART, /* f.part.0, which f's callers may enter after an inlined start of f */
	COPY_OBSOLETE, /* a symbol version that is kept for old programs */
	COPY_UNKNOWN, /* NAME.SUFFIX, whose meaning depends on the other symbols */
	COPY_NONE,
};

struct function_name {
	const char *text;
	struct span identifier; /* a part of the name that every symbol of the function contains */
	struct buffer stem, readable; /* scratch space */
};

/* `text` is a symbol, or a readable name with or without parameters and type arguments. */
struct function_name function_name_make(const char *text);
enum copy_kind function_name_match(struct function_name *name, const char *symbol);
/* Fails if memory ran out in a match. */
int function_name_check(struct error *err, const struct function_name *name);
void function_name_free(struct function_name *name);

/* Whether the symbol is mangled as in C++ or Rust. */
static inline bool symbol_is_mangled(const char *symbol)
{
	return starts_with(symbol, "_Z") || starts_with(symbol, "_R");
}
