/* Credits a goroutine's waits to the goroutines that released it, on whichever threads they ran. */
#pragma once

#include "pt-export/waits/chain_links.h"

/* A time for which the call was parked. */
struct chain_park {
	uint64_t from, to, limit;
	uint64_t goroutine; /* or 0 for another kind of fiber, or in a trace */
	uint32_t track; /* on which it parked */
	struct waiting_path path;
};

int wait_chain_add_park(struct error *err, struct wait_chain *chain, const struct chain_park *park);
/* Credits the turn to what the goroutine of its link did then. */
int chain_follow_goroutine(struct error *err, struct wait_chain *chain, struct chain_turn turn);
