/* Programs that cannot be traced from their start. At an exec that gains privileges, or of a file
 * that the user may not read, the kernel drops every perf event, which leaves an empty recording.
 * A program that is held by ptrace starts without its privileges instead. */
#pragma once

#include "common/util/error.h"

/* Fails for such a program, or for a script that names one as its interpreter. */
int program_check_traceable(struct error *err, const char *path);
