/* Credits a thread's waits to what ended them, and to what ran in its place. */
#pragma once

#include "pt-export/waits/chain_links.h"

/* Credits the waits within the turn. If the turn's link is 0, they are the call's own. */
int chain_credit_waits(struct error *err, struct wait_chain *chain, struct chain_turn turn);
/* A waker that queued for the same lock cannot have held it until it was woken itself. This hands
 * that time on to the waker's own waker, and takes it out of the turn. */
int chain_pass_queue(struct error *err, struct wait_chain *chain, struct chain_turn *turn);
/* Credits the threads that ran in the waiting thread's place, below the link `parent`. */
int chain_credit_preempters(struct error *err, struct wait_chain *chain, uint32_t parent,
			    const struct wait *wait, uint64_t from, uint64_t to);
