/* What the process's memory can tell of a call whose return has not been seen. */
#pragma once

#include "pt-record/trigger/call_timer.h"

enum call_state {
	CALL_UNKNOWN, /* the memory may not be read */
	CALL_GONE,
	/* Its return address is still in place. A call that has ended can leave it there, if
	 * nothing has used that part of the stack since. */
	CALL_ON_STACK,
};

enum call_state call_check_stack(const struct open_call *call);
/* True if the instruction before the return address can call nothing but the trigger function. */
bool call_is_direct(const struct call_event *entry);
/* True if `above` is so little above `slot` that both are on one stack, and not on two fibers'. */
bool stack_has_shrunk(uint64_t slot, uint64_t above);
