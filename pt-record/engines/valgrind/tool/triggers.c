/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reports what hardware breakpoints would: a trigger's address reached, and its returns. */
#include "pt-record/engines/valgrind/tool/tool.h"

#include <libvex_guest_amd64.h>
#include <pub_tool_aspacemgr.h>
#include <pub_tool_oset.h>
#include <pub_tool_threadstate.h>

#define FILTER_SIZE 4096

static OSet *triggers, *return_addresses;
/* Spares most returns the search. */
static Bool may_be_return_address[FILTER_SIZE];

void triggers_init(void)
{
	triggers = VG_(OSetWord_Create)(VG_(malloc), "triggers", VG_(free));
	return_addresses = VG_(OSetWord_Create)(VG_(malloc), "return addresses", VG_(free));
}

static void add_once(OSet *set, Addr address)
{
	if (!VG_(OSetWord_Contains)(set, address))
		VG_(OSetWord_Insert)(set, address);
}

void triggers_add(Addr address)
{
	add_once(triggers, address);
}

void triggers_remove_range(Addr start, SizeT size)
{
	UWord address;

	VG_(OSetWord_ResetIter)(triggers);
	while (VG_(OSetWord_Next)(triggers, &address)) {
		if (address - start < size) {
			VG_(OSetWord_Remove)(triggers, address);
			VG_(OSetWord_ResetIter)(triggers);
		}
	}
}

Bool triggers_contain(Addr address)
{
	return VG_(OSetWord_Contains)(triggers, address);
}

static struct message describe(enum message_type type, Addr address)
{
	VexGuestAMD64State state;

	VG_(get_shadow_regs_area)(VG_(get_running_tid)(), (UChar *)&state, 0, 0, sizeof(state));
	return (struct message){
		.type = type,
		.time = encoder.clock,
		.call = { .address = address,
			  .stack_pointer = state.guest_RSP,
			  .arguments = { state.guest_RDI, state.guest_RSI },
			  .callee_saved = { state.guest_RBX, state.guest_RBP, state.guest_R12,
					    state.guest_R13, state.guest_R14, state.guest_R15 } },
	};
}

static void watch_return(struct message *entry)
{
	if (!VG_(am_is_valid_for_client)(entry->call.stack_pointer, sizeof(Addr), VKI_PROT_READ))
		return;
	entry->call.return_address = *(const Addr *)entry->call.stack_pointer;
	may_be_return_address[entry->call.return_address % FILTER_SIZE] = True;
	add_once(return_addresses, entry->call.return_address);
}

void trigger_reached(ULong instructions, Addr address)
{
	encoder.clock += instructions;
	if (!channel_is_open())
		return;

	struct message message = describe(MESSAGE_TRIGGER_REACHED, address);

	if (options.time_calls) {
		watch_return(&message);
		stacks_note_entry(VG_(get_SP)(VG_(get_running_tid)()));
		channel_send(&message, NULL, 0);
		return;
	}
	/* A direct call writes no packet. The interrupt is what shows that it was made. */
	trace_interrupt(address);
	trace_send();
	stacks_send_at_hit(address, False);
	channel_send(&message, NULL, 0);
	encoder.clock += MODEL_TICKS_PER_NS;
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
	stacks_send_at_hit(to, True);

	struct message message = describe(MESSAGE_TRIGGER_RETURNED, to);

	channel_send(&message, NULL, 0);
}
