/* The rules for code that a JIT compiler made, where one call moves from one piece of code to
 * another: through adapters and bytecode handlers, into optimised code in mid-loop (OSR), and back
 * to the interpreter (deoptimisation). The frame stays the same throughout.
 *
 * Such a move is often a return to an address that nothing has called from. In native code that
 * would be a stack switch. Here, if the target is not in the function of the frame that runs it, it
 * shows as a CONTINUATION on top of that frame, until a return leads back. */
#pragma once

#include "pt-export/stacks/stack.h"

/* For an indirect jump within JIT code to the start of other code, which takes the place of the
 * code that jumps. False, with no change, for any other jump. */
bool jit_dispatch(struct rebuild *rebuild, uint32_t edge_id);
/* For a return into JIT code that the chain at `root` was not called from. */
void jit_return_mismatched(struct rebuild *rebuild, size_t root, struct endpoint target);
/* Closes the continuation at `root`. True if the frame below it returns to the target too. */
bool jit_return_from_continuation(struct rebuild *rebuild, size_t root, struct endpoint target);
/* For a jump to the handler of an exception, which any open frame may have caught. */
void jit_catch(struct rebuild *rebuild, struct endpoint target);
/* HotSpot has replaced the running compiled frame by an interpreted one for each inlined method. */
void jit_deoptimize(struct rebuild *rebuild, struct endpoint interpreter);
