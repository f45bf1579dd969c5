/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/stacks.h"

#include <libvex_guest_amd64.h>
#include <pub_tool_aspacemgr.h>

#include "pt-record/engines/valgrind/tool/channel.h"
#include "pt-record/engines/valgrind/tool/host.h"
#include "pt-record/engines/valgrind/tool/options.h"

static SizeT copy_stack(Addr stack_pointer, uint8_t *to)
{
	const NSegment *segment = VG_(am_find_nsegment)(stack_pointer);
	SizeT room = earlier(options.stack_size, STACK_COPY_LIMIT);
	SizeT size = segment ? earlier(segment->end + 1 - stack_pointer, room) : 0;

	return program_read(stack_pointer, to, size) ? size : 0;
}

void stacks_send_with(struct message *message, ThreadId id, Addr ip, Bool with_stack)
{
	static struct stack_copy copy;
	VexGuestAMD64State state;

	if (!with_stack || !channel_is_open()) {
		channel_send(message, NULL, 0);
		return;
	}
	VG_(get_shadow_regs_area)(id, (UChar *)&state, 0, 0, sizeof(state));

	const ULong registers[SAMPLE_REGISTER_COUNT] = {
		state.guest_RAX, state.guest_RBX, state.guest_RCX,
		state.guest_RDX, state.guest_RSI, state.guest_RDI,
		state.guest_RBP, state.guest_RSP, ip,
		state.guest_R8,	 state.guest_R9,  state.guest_R10,
		state.guest_R11, state.guest_R12, state.guest_R13,
		state.guest_R14, state.guest_R15,
	};

	VG_(memcpy)(copy.registers, registers, sizeof(registers));
	channel_send(message, &copy, sizeof(registers) + copy_stack(state.guest_RSP, copy.stack));
}

void stacks_send(enum message_type type, ThreadId id, ULong time, Addr ip, Bool with_stack)
{
	stacks_send_with(&(struct message){ .type = type, .time = time }, id, ip, with_stack);
}
