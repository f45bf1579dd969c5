/* What each token means for the flow, in each state, and how the flow is found again. */
#pragma once

#include "pt-decode/pt/flow/flow_state.h"

/* Takes the token at the cursor's position, and moves past it. */
void follow_token(struct flow *flow);
