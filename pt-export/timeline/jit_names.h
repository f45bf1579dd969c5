/* The names that V8 and the JVM give to the code that they compile. */
#pragma once

#include "common/util/buffer.h"

/* V8 marks a function's tier in its name, as in "JS:*parse a.js:3:1". If `name` has such a mark,
 * appends the name without it and returns a word for the tier. Otherwise returns NULL. */
const char *jit_name_split_tier(const char *name, struct buffer *plain);
/* Whether `pattern` is the function's own name: "parse" for "JS:parse a.js:3:1", and "parse" or
 * "Parser.parse" for "int org.Parser.parse(int)". */
bool jit_name_is(const char *name, const char *pattern);
