/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/tool.h"

#include <pub_tool_xarray.h>

#include <pub_tool_clientstate.h>
#include <pub_tool_libcassert.h>
#include <pub_tool_libcprint.h>
#include <pub_tool_options.h>

#include "pt-record/engines/valgrind/tool/turns.h"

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

static Bool parse_option(const HChar *argument)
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

static void print_usage(void)
{
	VG_(printf)("    This tool is started by `pt-record run --engine software`.\n");
}

static void after_options(void)
{
	/* Each block must end at its branch, and hold each instruction once. */
	VG_(clo_vex_control).guest_chase = False;
	VG_(clo_vex_control).iropt_unroll_thresh = 0;
	environment_remove_preload();
	channel_open();
	turns_init();
	triggers_init();
	code_init();
	threads_init();
}

static void at_exit(Int status)
{
	(void)status;
}

static void before_options(void)
{
	VG_(details_name)("pt-record");
	VG_(details_version)(PT_TOOLS_VERSION);
	VG_(details_description)("Intel PT in software");
	VG_(details_copyright_author)("Part of pt-tools, under the GNU GPL.");
	VG_(details_bug_reports_to)("the pt-tools project");
	VG_(details_avg_translation_sizeB)(220);
	VG_(basic_tool_funcs)(after_options, instrument, at_exit);
	VG_(needs_command_line_options)(parse_option, print_usage, print_usage);
}

VG_DETERMINE_INTERFACE_VERSION(before_options)
