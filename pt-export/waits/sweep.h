/* Credits a thread's turns to the paths that it ran in them. */
#pragma once

#include "pt-export/waits/chain_links.h"

/* The turns must be one thread's, in order, and not overlap. `window` is scratch. */
int sweep_turns(struct error *err, struct wait_chain *chain, struct replay_window *window,
		struct chain_turn *turns, size_t count);
