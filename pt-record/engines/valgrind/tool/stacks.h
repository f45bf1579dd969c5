/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Sends a copy of a thread's registers and stack, as the kernel does for a sample. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

/* Sends the message, with the copy as its payload if `with_stack`. `ip` stands in for RIP. */
void stacks_send_with(struct message *message, ThreadId id, Addr ip, Bool with_stack);
/* The same, for a message that has only a type and a time. */
void stacks_send(enum message_type type, ThreadId id, ULong time, Addr ip, Bool with_stack);
