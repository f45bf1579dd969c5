/* Tells the program's own code from what lies beneath it. */
#pragma once

#include "pt-export/timeline/labels.h"

/* True for languages' runtimes and standard libraries, allocators and the kernel, and for time
 * outside the trace. Nobody mends those to cure a spike or a crash; they change what calls them. */
bool is_system_code(const struct labels *labels, const struct label *label);
bool is_kernel_code(const struct labels *labels, const struct label *label);
/* Whether the label's name is only an object and an address. */
bool is_nameless(const struct labels *labels, const struct label *label);
/* HotSpot's interpreter, which stands for whatever methods it runs. */
bool is_interpreter(const struct labels *labels, const struct label *label);
/* Whether the label is one of the program's own functions, run by a JIT or an interpreter. */
bool is_scripted_code(const struct labels *labels, const struct label *label);
/* Whether the label is a runtime's frame between a scripted function and its callee. */
bool is_runtime_glue(const struct labels *labels, const struct label *label);
/* What runs before main, or before the first function of a thread. */
bool is_start_up_frame(const char *name);
/* Whether the text fits one of the patterns, which are globs with spaces between them. */
bool matches_any(const char *patterns, const char *text);
