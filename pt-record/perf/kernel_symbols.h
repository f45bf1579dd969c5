/* The names of the running kernel's functions, for samples and wake-ups. */
#pragma once

#include "common/util/buffer.h"

/* Reads /proc/kallsyms. If that hides its addresses, `ret` is left empty, with a notice. */
void kernel_symbols_read(struct buffer *ret);
