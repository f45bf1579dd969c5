/* Follows the fibers of OCaml 5's effect handlers. Each fiber is a stack of its own.
 *
 * A switch there never returns into the stack that it takes up: it makes a tail call on top of it.
 * So the target does not identify the stack, and the links between the fibers are used instead.
 *
 * A fiber's PARENT is the one that started or last resumed it. An effect parks the fiber as a
 * CONTINUATION, and runs the handler on the parent. A handler that declines adds its own fiber to
 * the continuation, and the effect goes on to the next parent:
 *
 *     c runs         c performs      b declines     x resumes the continuation
 *     c -> b -> a    c | b -> a      c -> b | a     c -> b -> x
 *
 * Only which continuation is resumed must be named by the engine, or guessed as in fibers.h. When
 * that guess is corrected, the two stacks exchange their links. */
#pragma once

#include "pt-export/stacks/stack.h"

/* For an edge with an effect_step. True if the caller is to open the frame of the edge's target. */
bool effects_follow(struct rebuild *rebuild, uint32_t edge_id);
