/* What the four programs' main functions share: signals, messages and the exit status. */
#pragma once

#include "common/util/error.h"

/* `run` returns an exit status, or -1 with `err` set, which is printed here. A closed output ends
 * the tool quietly. SIGPIPE and SIGXFSZ are ignored, so that writes fail instead. */
int tool_main(const char *name, int (*run)(struct error *err, int argc, char **argv), int argc,
	      char **argv);
