/* Tells the program's own code from what lies beneath it. */
#pragma once

#include "pt-export/timeline/labels.h"

/* True for the C and C++ runtimes, allocators and the kernel, and for time outside the trace.
 * Nobody mends those to cure a spike or a crash; they change what calls them. */
bool is_system_code(const struct labels *labels, const struct label *label);
bool is_kernel_code(const struct labels *labels, const struct label *label);
