/* Finds the indirect jumps that enter or leave a frame.
 *
 * HotSpot's interpreter calls a method by pushing a return address and jumping, and returns by
 * popping one and jumping. Most of these jumps stay inside the interpreter, among those that only
 * dispatch the next bytecode, so only the instructions just before a jump show which kind it is. */
#pragma once

#include "pt-decode/code/space.h"

/* For the indirect jump at `at`: EDGE_ACTS_AS_CALL, EDGE_ACTS_AS_RETURN or 0. */
unsigned frame_jump_flags(const struct code_address *at);
