/* What a function's instructions show about its frame, for when no table or register does. */
#pragma once

#include "pt-decode/code/space.h"

/* False if the function is known never to point %rbp at its own frame. */
bool function_may_keep_frame_pointer(const struct code_address *at);

/* False for a function that neither returns nor makes a tail call. */
bool function_has_epilogue(const struct code_address *at);

/* How far the stack pointer is below the frame pointer once the prologue has run; 0 if that is
 * unknown. Arguments that are pushed later, and alloca, put it further down. */
uint64_t prologue_frame_size(const struct code_address *at);
