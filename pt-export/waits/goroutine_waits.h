/* Credits a goroutine's waits to the goroutines that released it, on whichever threads they ran. */
#pragma once

#include "pt-export/waits/chain_links.h"
#include "pt-export/waits/parks.h"

int wait_chain_add_park(struct error *err, struct wait_chain *chain, const struct call_park *park,
			struct waiting_path path);
/* Credits the turn to what the goroutine of its link did then. */
int chain_follow_goroutine(struct error *err, struct wait_chain *chain, struct chain_turn turn);
