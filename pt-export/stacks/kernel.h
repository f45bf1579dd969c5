/* The rules for entering and leaving the kernel or untraced code, and for signal handlers. */
#pragma once

#include "pt-export/stacks/stack.h"

void kernel_enter(struct rebuild *rebuild, uint32_t edge_id);
void kernel_resume(struct rebuild *rebuild, const struct edge *edge);
