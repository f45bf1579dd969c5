/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The command line, which pt-record writes in software.c. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

struct options {
	Long connection, clock_table; /* descriptors, or -1 */
	Long start_time, sample_period, slower_than; /* in ticks */
	Long psb_period, stack_size; /* in bytes */
	Bool cycles, compress_returns, time_calls;
};

extern struct options options;

/* False if the argument is not one of this tool's. */
Bool options_parse(const HChar *argument);
/* Before an exec: changes the command line that Valgrind gives the next program's tool, so that it
 * goes on with the same connection, clock table and time. */
void options_pass_on(Int connection, Int table, ULong time);
