/* Reads a system call's number from the code before it. The trace holds no registers. */
#pragma once

#include "pt-decode/code/space.h"

/* The number plus one for the x86-64 `syscall` at that address, or 0 if the code leaves any doubt.
 */
uint32_t syscall_number_at(const struct code_address *at);
