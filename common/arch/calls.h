/* Whether the bytes before an address are a call instruction, so that it may be a return address.
 */
#pragma once

#include "common/util/cursor.h"

#define LONGEST_CALL 7

/* Each takes the LONGEST_CALL bytes before the address. `ret` is the callee's distance from it. */
bool ends_in_direct_call(struct span code, int32_t *ret);
bool ends_in_indirect_call(struct span code);
