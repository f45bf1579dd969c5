/* What the four programs' main functions share: signals, messages and the exit status. */
#pragma once

#include "common/error.h"

/* `run` returns an exit status, or -1 with `err` set, which is printed here. A closed output ends
 * the tool quietly. SIGPIPE and SIGXFSZ are ignored, so that writes fail instead. */
int tool_main(const char *name, int (*run)(struct error *err, int argc, char **argv), int argc,
	      char **argv);

/* Ctrl-C asks pt-record for its snapshot, so a tool that reads a pipe outlives the first one. */
void tool_outlive_first_interrupt(void);

/* Tells the user something that is no failure: one line on standard error, after the tool's name,
 * with control characters escaped. Silent outside tool_main. Any thread may call it. */
PRINTF_LIKE(1) void notice(const char *format, ...);

/* Rewrites a status line, at most ten times a second and only on a terminal. */
PRINTF_LIKE(1) void progress(const char *format, ...);
