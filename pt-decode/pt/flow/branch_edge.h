/* Which event a branch is, at each level of detail. */
#pragma once

#include "pt-decode/code/edge_key.h"
#include "pt-decode/settings/settings.h"

static inline bool level_shows_jump(enum detail_level level, const struct code_address *from,
				    const struct code_address *to)
{
	return level >= LEVEL_BRANCHES ||
	       code_address_function_key(from) != code_address_function_key(to);
}

/* An indirect jump to a function's entry is a tail call even from the same function, as in an
 * interpreter whose handlers tail-call each other. A direct jump there may be a loop. */
static inline bool is_function_entry(const struct code_address *at)
{
	return at->function && !(at->function->flags & FUNCTION_UNBOUNDED) &&
	       at->link_address == at->function->start;
}

/* The edge of a branch that ran; its kind is EVENT_NONE if this level leaves it out. `to` is NULL
 * where the trace does not give the target. */
struct edge_key edge_of_branch(enum detail_level level, const struct code_address *from,
			       struct instruction branch, enum cpu_mode mode,
			       const struct code_address *to, bool is_taken);
