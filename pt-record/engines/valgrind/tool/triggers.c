/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/triggers.h"

#include <libvex_guest_amd64.h>
#include <pub_tool_aspacemgr.h>
#include <pub_tool_options.h>
#include <pub_tool_oset.h>
#include <pub_tool_threadstate.h>

#include "pt-record/engines/valgrind/tool/channel.h"
#include "pt-record/engines/valgrind/tool/code_ranges.h"
#include "pt-record/engines/valgrind/tool/host.h"
#include "pt-record/engines/valgrind/tool/keys.h"
#include "pt-record/engines/valgrind/tool/options.h"
#include "pt-record/engines/valgrind/tool/packets.h"
#include "pt-record/engines/valgrind/tool/stacks.h"
#include "pt-record/engines/valgrind/tool/threads.h"

#define FILTER_SIZE 4096
#define ENTRY_COUNT 1024

struct trigger {
	Addr address;
	enum trigger_kind kind;
	Bool is_in_file, is_unmapped;
	UChar code[32]; /* to know it again if the program moves its text to other memory */
};

static OSet *triggers, *return_addresses;
static Bool waits_at_triggers, has_goroutines;
static struct {
	ThreadId thread;
	ULong time;
} latest_start;
/* By address modulo its size. It spares most returns the search of return_addresses. */
static Bool may_be_return_address[FILTER_SIZE];

void triggers_init(void)
{
	triggers = VG_(OSetGen_Create)(0, NULL, VG_(malloc), "triggers", VG_(free));
	return_addresses = VG_(OSetWord_Create)(VG_(malloc), "return addresses", VG_(free));
}

static void add(Addr address, enum trigger_kind kind)
{
	struct trigger *trigger = VG_(OSetGen_Lookup)(triggers, &address);

	if (!trigger) {
		trigger = VG_(OSetGen_AllocNode)(triggers, sizeof(*trigger));
		trigger->address = address;
		VG_(OSetGen_Insert)(triggers, trigger);
	}

	const NSegment *segment = VG_(am_find_nsegment)(address);

	has_goroutines |= kind == TRIGGER_KIND_RELEASE;
	trigger->kind = kind;
	trigger->is_unmapped = False;
	trigger->is_in_file = segment && segment->kind == SkFileC &&
			      program_read(address, trigger->code, sizeof(trigger->code));
}

void triggers_take_reply(const struct mapping_reply *reply)
{
	for (UInt i = 0; i < reply->trigger_count; i++)
		add(reply->triggers[i], reply->trigger_kinds[i]);
	waits_at_triggers = reply->wants_memory;
	/* Valgrind otherwise drops a write to a register that the same block overwrites. This takes
	 * effect in time, since the first reply comes before any translation. */
	if (reply->wants_registers)
		VG_(clo_px_file_backed) = VexRegUpdAllregsAtEachInsn;
}

void triggers_remove_range(Addr start, SizeT size)
{
	VG_(OSetGen_ResetIterAt)(triggers, &start);
	for (struct trigger *trigger;
	     (trigger = VG_(OSetGen_Next)(triggers)) && trigger->address - start < size;) {
		trigger->is_unmapped = True;
		if (trigger->is_in_file)
			continue;
		VG_(OSetGen_FreeNode)(triggers, VG_(OSetGen_Remove)(triggers, &trigger->address));
		VG_(OSetGen_ResetIterAt)(triggers, &start);
	}
}

Bool triggers_contain(Addr address)
{
	const struct trigger *trigger = VG_(OSetGen_Lookup)(triggers, &address);
	UChar code[sizeof(trigger->code)];

	if (!trigger || !trigger->is_unmapped)
		return trigger != NULL;
	return code_ranges_may_change(address) && program_read(address, code, sizeof(code)) &&
	       VG_(memcmp)(code, trigger->code, sizeof(code)) == 0;
}

static struct message describe(enum message_type type, Addr address)
{
	VexGuestAMD64State state;

	VG_(get_shadow_regs_area)(VG_(get_running_tid)(), (UChar *)&state, 0, 0, sizeof(state));
	return (struct message){
		.type = type,
		.time = thread_clock,
		.call = { .address = address,
			  .registers = { state.guest_RAX, state.guest_RBX, state.guest_RCX,
					 state.guest_RDX, state.guest_RSI, state.guest_RDI,
					 state.guest_RBP, state.guest_RSP, state.guest_R8,
					 state.guest_R9, state.guest_R10, state.guest_R11,
					 state.guest_R12, state.guest_R13, state.guest_R14,
					 state.guest_R15 } },
	};
}

static void watch_return(struct message *entry)
{
	Addr slot = VG_(get_SP)(VG_(get_running_tid)());

	if (!VG_(am_is_valid_for_client)(slot, sizeof(Addr), VKI_PROT_READ))
		return;
	entry->call.return_address = *(const Addr *)slot;
	may_be_return_address[entry->call.return_address % FILTER_SIZE] = True;
	if (!VG_(OSetWord_Contains)(return_addresses, entry->call.return_address))
		VG_(OSetWord_Insert)(return_addresses, entry->call.return_address);
}

static void send_reached(struct message *message)
{
	struct mapping_reply reply;

	channel_send(message, NULL, 0);
	if (waits_at_triggers)
		channel_receive(&reply);
}

static void send_release(Addr address)
{
	struct message message = describe(MESSAGE_RELEASE, address);
	struct mapping_reply reply;

	channel_send(&message, NULL, 0);
	channel_receive(&reply);
}

void triggers_send_waking_goroutine(ThreadId id)
{
	if (has_goroutines && options.sample_period)
		stacks_send(MESSAGE_WAKER_SAMPLE, id, thread_clock, VG_(get_IP)(id), True);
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

static void note_entry(Addr stack_pointer)
{
	Addr after_return = stack_pointer + sizeof(Addr);
	UInt index = entry_index(after_return);

	/* A tail call into the function must not restart the time. */
	if (entries[index].stack_pointer != after_return)
		entries[index] = (typeof(*entries)){ after_return, thread_clock };
}

/* Skips the return of a call that was surely fast, since pt-record would drop that sample. */
static void send_stack_at_hit(Addr ip, Bool is_return)
{
	ThreadId id = VG_(get_running_tid)();
	Addr stack_pointer = VG_(get_SP)(id);
	UInt index = entry_index(stack_pointer);

	if (is_return && entries[index].stack_pointer == stack_pointer) {
		entries[index].stack_pointer = 0;
		if (thread_clock - entries[index].time + MODEL_TICKS_PER_NS <
		    (ULong)options.slower_than)
			return;
	}
	if (options.stack_size)
		stacks_send(MESSAGE_HIT_SAMPLE, id, thread_clock, ip, True);
}

/* Whether the span that ends here is the last one that began, on this thread, and was not slow. */
static Bool ends_fast_call(void)
{
	Bool is_fast = latest_start.thread == VG_(get_running_tid)() &&
		       thread_clock - latest_start.time < (ULong)options.slower_than;

	latest_start.thread = VG_INVALID_THREADID;
	return is_fast;
}

void trigger_reached(ULong instructions, Addr address)
{
	const struct trigger *trigger = VG_(OSetGen_Lookup)(triggers, &address);

	thread_clock += instructions;
	if (!channel_is_open() || !trigger)
		return;
	if (trigger->kind == TRIGGER_KIND_RELEASE) {
		send_release(address);
		return;
	}

	struct message message = describe(MESSAGE_TRIGGER_REACHED, address);

	if (options.time_calls && trigger->kind != TRIGGER_KIND_END) {
		if (trigger->kind == TRIGGER_KIND_ENTRY)
			watch_return(&message);
		note_entry(VG_(get_SP)(VG_(get_running_tid)()));
		latest_start = (typeof(latest_start)){ VG_(get_running_tid)(), thread_clock };
		send_reached(&message);
		return;
	}
	/* A direct call writes no packet. Without this interrupt, the trace would not show that the
	 * thread got here. */
	trace_interrupt(address);
	trace_send();
	if (!ends_fast_call())
		send_stack_at_hit(address, False);
	send_reached(&message);
	thread_clock += MODEL_TICKS_PER_NS;
	trace_resume(address);
}

void trigger_check_return(ULong instructions, Addr from, Addr to)
{
	if (LIKELY(!may_be_return_address[to % FILTER_SIZE]) || !channel_is_open() ||
	    !VG_(OSetWord_Contains)(return_addresses, to)) {
		trace_return(instructions, from, to);
		return;
	}
	trace_end_packet();
	trace_return(instructions, from, to);
	trace_send();
	send_stack_at_hit(to, True);

	struct message message = describe(MESSAGE_TRIGGER_RETURNED, to);

	channel_send(&message, NULL, 0);
}
