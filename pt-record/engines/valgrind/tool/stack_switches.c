/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Names the two stacks at a stack switch. Branches alone cannot tell which of two fibers that wait
 * at the same place is resumed, and this engine, unlike a CPU, sees the stack pointer. */
#include "pt-record/engines/valgrind/tool/tool.h"

#include <pub_tool_aspacemgr.h>
#include <pub_tool_vki.h>

#include "common/pt/stack_packet.h"

/* A shorter move stays on one stack, as when a function restores an aligned stack pointer. */
#define SHORTEST_SWITCH 2048UL
#define GO_STACK_ALIGNMENT 2048

enum {
	RSP = 4,
	RBP = 5
};

Bool loads_stack_pointer(const UChar *code, UInt size)
{
	if (size < 3 || (code[0] & 0xf8) != 0x48 || (code[1] != 0x8b && code[1] != 0x89))
		return False;

	Bool has_two_registers = code[2] >> 6 == 3;
	UInt reg = (code[2] >> 3 & 7) | (code[0] & 4) << 1, rm = (code[2] & 7) | (code[0] & 1) << 3;

	if (code[1] == 0x8b)
		return reg == RSP && !(has_two_registers && rm == RBP);
	return has_two_registers && rm == RSP && reg != RBP;
}

/* Go keeps the running goroutine in R14, and its first two words bound its stack. That address
 * names it for good, while the stack moves as it grows or shrinks. */
static Addr goroutine_at(Addr stack_pointer, Addr r14)
{
	const Addr *bounds = (const Addr *)r14;

	if (r14 % sizeof(Addr) ||
	    !VG_(am_is_valid_for_client)(r14, 2 * sizeof(Addr), VKI_PROT_READ) ||
	    VG_(am_find_nsegment)(r14)->kind != SkAnonC)
		return 0;
	return bounds[0] && bounds[0] <= stack_pointer && stack_pointer <= bounds[1] &&
			       bounds[0] % GO_STACK_ALIGNMENT == 0 &&
			       bounds[1] % GO_STACK_ALIGNMENT == 0
		       ? r14
		       : 0;
}

void stack_pointer_loaded(ULong instructions, Addr from, Addr to, Addr r14)
{
	encoder.clock += instructions;
	faults_note_stack_pointer(to);
	if (to - from + SHORTEST_SWITCH < 2 * SHORTEST_SWITCH && !encoder.goroutine)
		return;

	Addr left = encoder.goroutine ?: from;

	encoder.goroutine = goroutine_at(to, r14);
	if (encoder.goroutine == left)
		return;
	trace_maintenance(left);
	trace_maintenance((encoder.goroutine ?: to) | STACK_PACKET_ENTERED);
}
