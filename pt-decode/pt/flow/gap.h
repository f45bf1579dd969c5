/* Stretches where the flow is not known. */
#pragma once

#include "pt-decode/pt/flow/walk.h"

/* Appends the gap's event to the list now. gap_close fills in its end. */
void gap_open(struct flow *flow, enum gap_cause cause, bool knows_address);
void gap_open_after(struct flow *flow, enum walk_end end);
/* `address`, which may be NULL, is where the flow is known again. */
void gap_close(struct flow *flow, uint32_t position, const uint64_t *address);
