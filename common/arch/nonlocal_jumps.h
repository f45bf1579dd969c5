/* Finds the last instruction of the routines that leave frames without returning from them, such as
 * longjmp. At that instruction the stack pointer is already that of the frame where execution
 * continues. */
#pragma once

#include "common/util/base.h"

/* The offset of the next such instruction from `from` on, or the size of the code. It knows the
 * longjmp of glibc and musl, and libgcc's unwinder, which C++ and Rust use. */
size_t find_nonlocal_jump(struct span code, size_t from);
