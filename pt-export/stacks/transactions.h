/* The rule for TSX: an abort puts the stack back as it was when the transaction began. */
#pragma once

#include "pt-export/stacks/stack.h"

void transaction_follow(struct rebuild *rebuild, const struct edge *edge);
