/* Recognises retpolines by their bytes, since a stripped file does not name them.
 *
 *	call 2f
 * 1:	pause; lfence; jmp 1b
 * 2:	mov %reg, (%rsp); ret	an indirect jump
 * 2:	lea 8(%rsp), %rsp; ret	or a plain return
 */
#pragma once

#include "common/util/base.h"

enum {
	RETPOLINE_LAST_BYTES = 5, /* all that retpoline_return_flags looks at */
	RETPOLINE_MOST_BYTES = 48
};

/* If `code` begins with a retpoline's call, the size of the whole retpoline; else 0. */
size_t retpoline_size(struct span code);

/* The edge flags of a return, given the bytes that end just before it. */
unsigned retpoline_return_flags(struct span before);
