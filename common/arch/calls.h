/* Recognises a call instruction just before an address, which may then be a return address. */
#pragma once

#include "common/util/cursor.h"

#define LONGEST_CALL 7
#define DIRECT_CALL_SIZE 5

/* Both take the LONGEST_CALL bytes before the address. `ret` is the callee's distance from the
 * address. */
bool ends_in_direct_call(struct span code, int32_t *ret);
bool ends_in_indirect_call(struct span code);
/* The size of the direct or indirect call, or 0 if there is none. An indirect call's prefix is not
 * counted. */
size_t call_size_before(struct span code);

#define LONGEST_STUB 11

/* Whether the code is a PLT entry. `ret` is the distance from its start to the pointer that it
 * jumps through. */
bool starts_with_stub(struct span code, int64_t *ret);

/* Whether the code is the trampoline that a signal handler returns to. */
bool starts_with_sigreturn(struct span code);
