/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/code_ranges.h"

#include <pub_tool_rangemap.h>

static RangeMap *ranges;

void code_ranges_init(void)
{
	ranges = VG_(newRangeMap)(VG_(malloc), "code ranges", VG_(free), NEVER_CODE);
}

static enum range_state state_at(Addr address, Addr *last)
{
	UWord first, state;

	VG_(lookupRangeMap)(&first, last, &state, ranges, address);
	return state;
}

Bool code_ranges_may_change(Addr address)
{
	Addr last;

	return state_at(address, &last) == CODE_IN_MEMORY;
}

UInt code_ranges_states(Addr start, SizeT size)
{
	UInt states = 0;

	for (Addr at = start, last = 0; last < start + size - 1; at = last + 1)
		states |= state_at(at, &last);
	return states;
}

void code_ranges_change(Addr start, SizeT size, UInt from_states, enum range_state to)
{
	Addr end = start + size - 1;

	for (Addr at = start, last = 0; last < end; at = last + 1)
		if (from_states & state_at(at, &last))
			VG_(bindRangeMap)(ranges, at, last < end ? last : end, to);
}
