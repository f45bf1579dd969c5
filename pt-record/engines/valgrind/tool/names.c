/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/names.h"

#include <pub_tool_xarray.h>

#include <pub_tool_clientstate.h>
#include <pub_tool_libcfile.h>

#include "pt-record/engines/valgrind/tool/channel.h"
#include "pt-record/engines/valgrind/tool/threads.h"

#define NAME_SIZE 16

static HChar names[THREAD_ID_LIMIT][NAME_SIZE];

static void send_name(enum message_type type)
{
	struct message message = { .type = type, .time = thread_clock };

	channel_send(&message, names[selected->id], VG_(strlen)(names[selected->id]));
}

void names_check(void)
{
	HChar name[NAME_SIZE] = "";

	SYSTEM_CALL(__NR_prctl, VKI_PR_GET_NAME, (UWord)name);
	if (VG_(strcmp)(name, names[selected->id]) == 0)
		return;
	VG_(strcpy)(names[selected->id], name);
	send_name(MESSAGE_NAME);
}

void names_inherit(ThreadId child)
{
	VG_(strcpy)(names[child], names[selected->id]);
}

void names_report_exec(void)
{
	VG_(strncpy)(names[selected->id], VG_(basename)(VG_(args_the_exename)), NAME_SIZE - 1);
	SYSTEM_CALL(__NR_prctl, VKI_PR_SET_NAME, (UWord)names[selected->id]);
	send_name(MESSAGE_EXEC);
}
