/* Messages and progress on standard error. */
#pragma once

#include "common/util/error.h"

/* Until this is called, nothing is printed: a fuzzer or a unit test stays quiet. */
void notice_set_tool_name(const char *name);

/* Prints a message that is not a failure: one line on standard error, after the tool's name, with
 * control characters escaped. Any thread may call it. */
PRINTF_LIKE(1) void notice(const char *format, ...);

/* Rewrites a status line, at most ten times a second and only on a terminal. */
PRINTF_LIKE(1) void progress(const char *format, ...);
void progress_clear(void);
