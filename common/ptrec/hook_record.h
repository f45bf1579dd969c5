/* What a hook puts into its thread's ring, and what a recording keeps of it. The runtime library
 * includes this too. */
#pragma once

#include <stdint.h>

enum hook_record_kind {
	HOOKED_ENTRY,
	HOOKED_RETURN,
	HOOKED_TAIL_CALL, /* the function is about to leave by a jump */
	HOOKED_LOSS, /* records are missing here; it has only a time */
	HOOKED_LEAP, /* a longjmp or a throw is about to leave some frames */
	HOOKED_KIND_MASK = 7,
	/* A flag: a timed call of the trigger has continued into this function, by tail calls. */
	HOOKED_IN_TRIGGER = 8,
	/* A flag of an entry: the slot of the thread's last tail call still has its return address.
	 */
	HOOKED_IN_TAIL_CALL = 16,
};

#define HOOKED_KIND_SHIFT 56

struct hook_record {
	uint64_t tsc;
	uint64_t place; /* the address after the hook's call, with the kind in its top byte */
	uint64_t slot; /* where on the stack the function's return address is */
	uint64_t return_address;
};
_Static_assert(sizeof(struct hook_record) == 32, "file layout changed");

static inline unsigned hook_record_kind(const struct hook_record *record)
{
	return record->place >> HOOKED_KIND_SHIFT & HOOKED_KIND_MASK;
}

static inline uint64_t hook_record_address(const struct hook_record *record)
{
	return record->place & ((UINT64_C(1) << HOOKED_KIND_SHIFT) - 1);
}
