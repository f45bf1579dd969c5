/* Whether the bytes before an address are a call instruction, so that it may be a return address.
 */
#pragma once

#include "common/util/cursor.h"

#define LONGEST_CALL 7
#define DIRECT_CALL_SIZE 5

/* Each takes the LONGEST_CALL bytes before the address. `ret` is the callee's distance from it. */
bool ends_in_direct_call(struct span code, int32_t *ret);
bool ends_in_indirect_call(struct span code);
/* Of either kind; 0 if it is none. An indirect one may have a prefix, which is left out. */
size_t call_size_before(struct span code);

#define LONGEST_STUB 11

/* Whether the code is an entry of a PLT. `ret` is the distance of its pointer from its start. */
bool starts_with_stub(struct span code, int64_t *ret);
