/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/stack_switches.h"

#include <pub_tool_aspacemgr.h>

#include "common/pt/stack_packet.h"
#include "pt-record/engines/valgrind/tool/host.h"
#include "pt-record/engines/valgrind/tool/packets.h"
#include "pt-record/engines/valgrind/tool/signals.h"
#include "pt-record/engines/valgrind/tool/threads.h"

/* A shorter move stays on one stack, as when a function restores an aligned stack pointer. */
#define SHORTEST_SWITCH 2048UL
#define GO_STACK_ALIGNMENT 2048
/* A switching function pushes or pops a few words between leaving a stack and entering it again. */
#define NAME_TOLERANCE 256UL
#define DEPARTURE_SLOTS 4096
/* From one thread's leaving a stack to another's entering it, at the least. */
#define HANDOVER_TICKS (20 * MODEL_TICKS_PER_NS)

enum {
	RSP = 4,
	RBP = 5
};

/* When stacks were last left, by name / NAME_TOLERANCE. Only the latest few microseconds matter. */
static struct departure {
	Addr name;
	ULong time;
	UInt tid;
} departures[DEPARTURE_SLOTS];

/* The goroutine whose stack each thread is on, or 0. */
static Addr goroutines[THREAD_ID_LIMIT];

void stack_switches_reset(ThreadId id)
{
	goroutines[id] = 0;
}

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

/* mov (%r10),%rsp. OCaml's fibers start at a few hundred bytes, side by side in the heap. */
Bool enters_fiber(const UChar *code, UInt size)
{
	return size == 3 && VG_(memcmp)(code, "\x49\x8b\x22", size) == 0;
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

static struct departure *departure_of(Addr name)
{
	return &departures[name / NAME_TOLERANCE % DEPARTURE_SLOTS];
}

/* A fiber passes between threads through memory alone, and their clocks may differ by a little. It
 * must not be resumed before it parked. */
static void wait_until_left(Addr name)
{
	for (Int side = -1; side <= 1; side++) {
		const struct departure *last = departure_of(name + side * NAME_TOLERANCE);

		if (last->name - name + NAME_TOLERANCE <= 2 * NAME_TOLERANCE &&
		    last->tid != selected->tid)
			thread_clock = later(thread_clock, last->time + HANDOVER_TICKS);
	}
}

static void name_stacks(Addr left, Addr entered)
{
	wait_until_left(entered);
	*departure_of(left) = (struct departure){ left, thread_clock, selected->tid };
	trace_maintenance(left);
	trace_maintenance(entered | STACK_PACKET_ENTERED);
}

void stack_pointer_loaded(ULong instructions, Addr from, Addr to, Addr r14)
{
	Addr *goroutine = &goroutines[selected->id];

	thread_clock += instructions;
	signals_note_stack_pointer(to);
	if (to - from + SHORTEST_SWITCH < 2 * SHORTEST_SWITCH && !*goroutine)
		return;

	Addr left = *goroutine ?: from;

	*goroutine = goroutine_at(to, r14);
	if (*goroutine != left)
		name_stacks(left, *goroutine ?: to);
}

void fiber_entered(ULong instructions, Addr from, Addr to)
{
	thread_clock += instructions;
	signals_note_stack_pointer(to);
	name_stacks(from, to);
}
