#include "pt-decode/code/retpoline.h"

#include "common/ptev/events.h"
#include "common/util/cursor.h"

static const uint8_t drop_return_address[] = { 0x48, 0x8d, 0x64, 0x24, 0x08 };

/* mov %reg, (%rsp), without its REX prefix. */
static bool replaces_return_address(struct cursor code)
{
	return (cursor_number(&code, 3) & 0xffc7ff) == 0x240489;
}

size_t retpoline_size(struct span code)
{
	struct cursor call = cursor_over(code);
	bool is_call = cursor_u8(&call) == 0xe8;
	uint32_t distance = cursor_u32(&call);
	struct cursor trap = cursor_over(cursor_span(&call, distance));

	if (!is_call || distance > RETPOLINE_MOST_BYTES - 12)
		return 0;
	/* The trap is a pause loop, or in the kernel an int3. */
	if (distance == 1 ? cursor_u8(&trap) != 0xcc : cursor_u16(&trap) != 0x90f3)
		return 0;
	for (size_t size = 3; size <= sizeof(drop_return_address); size++) {
		struct cursor rest = call;

		if (retpoline_return_flags(cursor_span(&rest, size)))
			return 5 + distance + size + 1;
	}
	return 0;
}

unsigned retpoline_return_flags(struct span before)
{
	struct cursor last = cursor_within(before, before.size - sizeof(drop_return_address),
					   sizeof(drop_return_address));

	if (!last.overrun &&
	    memcmp(last.position, drop_return_address, sizeof(drop_return_address)) == 0)
		return EDGE_RETPOLINE | EDGE_RETURN_THUNK;
	return replaces_return_address(cursor_within(before, before.size - 3, 3)) ? EDGE_RETPOLINE
										  : 0;
}
