/* The rules for calls, returns and jumps: tail calls, stubs, cold parts and stack switches. */
#pragma once

#include "pt-export/stacks/stack.h"

void branch_call(struct rebuild *rebuild, uint32_t edge_id);
void branch_return(struct rebuild *rebuild, struct endpoint target);
/* For ACTION_CALL_UNUSUAL and ACTION_RETURN_UNUSUAL. */
void branch_call_unusual(struct rebuild *rebuild, uint32_t edge_id);
void branch_return_unusual(struct rebuild *rebuild, uint32_t edge_id);
void branch_jump(struct rebuild *rebuild, uint32_t edge_id);
/* For a branch out of a function that is known to switch stacks. */
void branch_switch_stacks(struct rebuild *rebuild, uint32_t edge_id);
/* The thread goes on in the middle of a function, not where it left off, with no branch to there.
 */
void branch_unseen(struct rebuild *rebuild, struct endpoint target);
