/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Copies a thread's registers and stack, as the kernel does for a sample. */
#include <libvex_guest_amd64.h>
#include <pub_tool_basics.h>

#include <pub_tool_aspacemgr.h>
#include <pub_tool_threadstate.h>

#include "pt-record/engines/valgrind/tool/host.h"
#include "pt-record/engines/valgrind/tool/keys.h"

#define ENTRY_COUNT 1024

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

/* When recent calls of the trigger function began, by the stack pointer that they return with. */
static struct {
	Addr stack_pointer;
	ULong time;
} entries[ENTRY_COUNT];

static UInt entry_index(Addr stack_pointer)
{
	return key_mix(0, stack_pointer) % ENTRY_COUNT;
}

void stacks_note_entry(Addr stack_pointer)
{
	Addr after_return = stack_pointer + sizeof(Addr);
	UInt index = entry_index(after_return);

	/* A tail call into the function must not restart the time. */
	if (entries[index].stack_pointer != after_return)
		entries[index] = (typeof(*entries)){ after_return, encoder.clock };
}

void stacks_send_at_hit(Addr ip, Bool is_return)
{
	ThreadId id = VG_(get_running_tid)();
	Addr stack_pointer = VG_(get_SP)(id);
	UInt index = entry_index(stack_pointer);

	if (is_return && entries[index].stack_pointer == stack_pointer) {
		entries[index].stack_pointer = 0;
		if (encoder.clock - entries[index].time + MODEL_TICKS_PER_NS <
		    (ULong)options.slower_than)
			return;
	}
	if (options.stack_size)
		stacks_send(MESSAGE_HIT_SAMPLE, id, encoder.clock, ip, True);
}
