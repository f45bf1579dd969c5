/* Each call of probe() prints the stack that the programmer would draw there. "f^3" stands for
 * f;f;f, "f,g^2" for f;g;f;g, and "*" for one or more frames of a library. */
#pragma once

#include <stdio.h>

#include "opaque.h"

/* Keeps the call before it from becoming a jump or a loop. */
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

OPAQUE static void probe(const char *stack)
{
	puts(stack);
	NO_TAIL_CALL();
}
