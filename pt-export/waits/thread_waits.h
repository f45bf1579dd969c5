/* Credits a thread's waits to what ended them, and to what ran in its place. */
#pragma once

#include "pt-export/waits/chain_links.h"

/* Those in the turn. If its link is 0, they are the call's own. */
int chain_credit_waits(struct error *err, struct wait_chain *chain, struct chain_turn turn);
