/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Names the two stacks at a stack switch. Branches alone cannot tell which of two fibers that wait
 * at the same place is resumed, and this engine, unlike a CPU, sees the stack pointer. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

/* For a new thread, or the one thread of a forked child. */
void stack_switches_reset(ThreadId id);

/* Whether the instruction moves to RSP from memory, or from a register other than RBP. */
Bool loads_stack_pointer(const UChar *code, UInt size);
/* Whether it is the load by which OCaml 5 enters a fiber. That is a switch however near the two
 * stacks are. */
Bool enters_fiber(const UChar *code, UInt size);

/* Translated code calls these at such instructions, with the old and the new stack pointer. */
void stack_pointer_loaded(ULong instructions, Addr from, Addr to, Addr r14);
void fiber_entered(ULong instructions, Addr from, Addr to);
