/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/options.h"

#include <pub_tool_xarray.h>

#include <pub_tool_clientstate.h>
#include <pub_tool_libcprint.h>

struct options options = { .connection = -1, .clock_table = -1, .psb_period = 16384 };

static Bool parse_number(const HChar *argument, const HChar *prefix, Long *ret)
{
	SizeT length = VG_(strlen)(prefix);

	if (VG_(strncmp)(argument, prefix, length) != 0)
		return False;
	*ret = VG_(strtoll10)(argument + length, NULL);
	return True;
}

static Bool parse_flag(const HChar *argument, const HChar *prefix, Bool *ret)
{
	Long value;

	if (!parse_number(argument, prefix, &value))
		return False;
	*ret = value != 0;
	return True;
}

Bool options_parse(const HChar *argument)
{
	return parse_number(argument, "--connection=", &options.connection) ||
	       parse_number(argument, "--clock-table=", &options.clock_table) ||
	       parse_number(argument, "--sample-period=", &options.sample_period) ||
	       parse_number(argument, "--stack-size=", &options.stack_size) ||
	       parse_number(argument, "--slower-than=", &options.slower_than) ||
	       parse_number(argument, "--start-time=", &options.start_time) ||
	       parse_number(argument, "--psb-period=", &options.psb_period) ||
	       parse_flag(argument, "--cycles=", &options.cycles) ||
	       parse_flag(argument, "--compress-returns=", &options.compress_returns) ||
	       parse_flag(argument, "--time-calls=", &options.time_calls);
}

static void replace_option(const HChar *prefix, Long value, HChar *storage)
{
	VG_(sprintf)(storage, "%s%lld", prefix, value);
	for (Word i = 0; i < VG_(sizeXA)(VG_(args_for_valgrind)); i++) {
		HChar **argument = VG_(indexXA)(VG_(args_for_valgrind), i);

		if (VG_(strncmp)(*argument, prefix, VG_(strlen)(prefix)) == 0)
			*argument = storage;
	}
}

void options_pass_on(Int connection, Int table, ULong time)
{
	static HChar connection_option[48], table_option[48], time_option[48];

	replace_option("--connection=", connection, connection_option);
	replace_option("--clock-table=", table, table_option);
	replace_option("--start-time=", (Long)time, time_option);
}
