/* Keeps a function from being inlined, cloned or merged with another. */
#pragma once

#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa))
#endif
