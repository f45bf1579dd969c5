/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Starts the tool. tool.h has the overview. */
#include "pt-record/engines/valgrind/tool/tool.h"

#include <pub_tool_libcprint.h>
#include <pub_tool_options.h>

#include "pt-record/engines/valgrind/tool/channel.h"
#include "pt-record/engines/valgrind/tool/code.h"
#include "pt-record/engines/valgrind/tool/code_ranges.h"
#include "pt-record/engines/valgrind/tool/instrument.h"
#include "pt-record/engines/valgrind/tool/kernel_calls.h"
#include "pt-record/engines/valgrind/tool/lifecycle.h"
#include "pt-record/engines/valgrind/tool/options.h"
#include "pt-record/engines/valgrind/tool/overrides.h"
#include "pt-record/engines/valgrind/tool/signals.h"
#include "pt-record/engines/valgrind/tool/slots.h"
#include "pt-record/engines/valgrind/tool/timeslices.h"
#include "pt-record/engines/valgrind/tool/triggers.h"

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
	if (slots_init())
		channel_send_clock_table(slots_descriptor());
	triggers_init();
	code_ranges_init();
	code_init();
	lifecycle_init();
	timeslices_init();
	signals_init();
	kernel_calls_init();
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
	VG_(needs_command_line_options)(options_parse, print_usage, print_usage);
}

VG_DETERMINE_INTERFACE_VERSION(before_options)
