/* Turns symbols into the names that programmers wrote. */
#pragma once

#include "common/util/buffer.h"

enum demangle_style {
	DEMANGLE_NONE,
	DEMANGLE_FULL,
	DEMANGLE_SHORT, /* without parameters and template arguments */
};

/* Appends the name, or the symbol itself if no scheme fits it. */
void demangle(struct buffer *name, const char *symbol, enum demangle_style style);
