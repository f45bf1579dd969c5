/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/overrides.h"

#include <pub_tool_libcfile.h>
#include <pub_tool_libcproc.h>

#include "pt-record/engines/valgrind/tool/channel.h"
#include "pt-record/engines/valgrind/tool/code_ranges.h"
#include "pt-record/engines/valgrind/tool/lifecycle.h"
#include "pt-record/engines/valgrind/tool/override.h"

extern const HChar *VG_(name_of_launcher);
extern UWord *VG_(client_auxv);

/* ---- Exit, fatal signals and exec */

/* Of the core's enum VgSchedReturnCode. */
enum {
	REASON_FATAL_SIGNAL = 3
};

OVERRIDE(void, vgPlain_nuke_all_threads_except, ThreadId id, Int reason)
{
	lifecycle_process_ending(id, reason == REASON_FATAL_SIGNAL);
	__real_vgPlain_nuke_all_threads_except(id, reason);
	lifecycle_release_threads();
}

OVERRIDE(void, vgPlain_kill_self, Int signal)
{
	lifecycle_process_killed(signal);
	__real_vgPlain_kill_self(signal);
}

static Bool valgrind_can_run(const HChar *path)
{
	struct vg_stat status;
	UChar header[5] = { 0 };

	if (sr_isError(VG_(stat)(path, &status)) || !VKI_S_ISREG(status.mode))
		return True; /* the core finds the right error */

	Int fd = VG_(fd_open)(path, VKI_O_RDONLY, 0);

	if (fd >= 0) {
		VG_(read)(fd, header, sizeof(header));
		VG_(close)(fd);
	}
	return !(status.mode & (VKI_S_ISUID | VKI_S_ISGID)) &&
	       VG_(memcmp)(header, "\177ELF\1", sizeof(header)) != 0;
}

/* Set-id and 32-bit programs run natively, as everything does once the recording has ended. */
OVERRIDE(Bool, vgPlain_should_we_trace_this_child, const HChar *path, const HChar **arguments)
{
	Bool traced = channel_is_open() && valgrind_can_run(path);

	(void)arguments;
	lifecycle_before_exec(traced);
	return traced;
}

/* Before an exec the core sets VALGRIND_LIB for its launcher. This tool is its own launcher, and
 * needs another variable, which the core hides from the program. */
OVERRIDE(HChar **, vgPlain_env_setenv, HChar ***environment, const HChar *name, const HChar *value)
{
	if (VG_(strcmp)(name, "VALGRIND_LIB") != 0)
		return __real_vgPlain_env_setenv(environment, name, value);
	return __real_vgPlain_env_setenv(environment, "VALGRIND_LAUNCHER", VG_(name_of_launcher));
}

/* ---- What the program should not notice */

/* Of the core's enum VgSmc. */
enum {
	CHECK_ALL_CODE = 2,
	CHECK_CODE_OUTSIDE_FILES = 3,
};

extern Int VG_(clo_smc_check);

/* The core assumes that a file's code never changes, and would go on running it unpatched. */
OVERRIDE(Bool, vgPlain_translate, ThreadId id, Addr address, Bool is_debugging, Int verbosity,
	 ULong blocks, Bool may_redirect)
{
	VG_(clo_smc_check) =
		code_ranges_may_change(address) ? CHECK_ALL_CODE : CHECK_CODE_OUTSIDE_FILES;
	return __real_vgPlain_translate(id, address, is_debugging, verbosity, blocks, may_redirect);
}

/* Nothing here needs debug information, and Valgrind 3.19 aborts on Clang's DWARF 5. */
OVERRIDE(ULong, vgPlain_di_notify_mmap, Addr address, Bool allow_own_files, Int fd)
{
	(void)address, (void)allow_own_files, (void)fd;
	return 0;
}

/* The auxiliary vector follows the environment's terminator, so it moves too. */
static void remove_variable(HChar **variable)
{
	UWord *end = VG_(client_auxv);

	while (end[0])
		end += 2;
	VG_(memmove)(variable, variable + 1, (Addr)(end + 2) - (Addr)(variable + 1));
	VG_(client_auxv)--;
}

void environment_remove_preload(void)
{
	static const HChar prefix[] = "LD_PRELOAD=";

	for (HChar **variable = VG_(client_envp); *variable; variable++) {
		if (VG_(strncmp)(*variable, prefix, sizeof(prefix) - 1) != 0)
			continue;

		HChar *list = *variable + sizeof(prefix) - 1;
		const HChar *others = VG_(strchr)(list, ':');

		if (others) {
			VG_(memmove)(list, others + 1, VG_(strlen)(others));
		} else {
			remove_variable(variable);
		}
		return;
	}
}
