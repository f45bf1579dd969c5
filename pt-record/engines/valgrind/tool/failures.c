/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Valgrind tells of its own failures at length, on the program's standard error, and exits with
 * status 1. Here each becomes one line and status 125, and its other chatter is dropped. */
#include "pt-record/engines/valgrind/tool/host.h"

#include <pub_tool_libcprint.h>
#include <pub_tool_threadstate.h>

#include "pt-record/engines/valgrind/tool/channel.h"
#include "pt-record/engines/valgrind/tool/override.h"
#include "pt-record/engines/valgrind/tool/packets.h"

enum {
	LINE_SIZE = 400,
	STATUS_CANNOT_RUN = 126,
	STATUS_NOT_FOUND = 127,
	SYSCALL_LIMIT = 1024,
};

/* A struct of the core, whose first field is the descriptor of its log. */
extern const Int VG_(log_output_sink);

static HChar line[LINE_SIZE], complaint[LINE_SIZE];
static SizeT line_length;

static void print_line(const HChar *text)
{
	struct vki_iovec parts[] = { { "pt-record: ", sizeof("pt-record: ") - 1 },
				     { (void *)text, VG_(strlen)(text) },
				     { "\n", 1 } };

	SYSTEM_CALL(__NR_writev, VG_(log_output_sink), (UWord)parts, 3);
}

static __attribute__((format(printf, 1, 2))) void warn(const HChar *format, ...)
{
	HChar text[LINE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	VG_(vsnprintf)(text, sizeof(text), format, arguments);
	va_end(arguments);
	print_line(text);
}

static __attribute__((noreturn, format(printf, 1, 2))) void fail(const HChar *format, ...)
{
	HChar text[LINE_SIZE] = "the software engine has failed: ";
	SizeT length = VG_(strlen)(text);
	va_list arguments;

	va_start(arguments, format);
	VG_(vsnprintf)(text + length, (Int)(sizeof(text) - length), format, arguments);
	va_end(arguments);
	for (HChar *at = text; *at; at++)
		*at = *at == '\n' ? ' ' : *at;
	trace_send();
	if (!channel_send_failure(text))
		print_line(text);
	for (;;)
		SYSTEM_CALL(__NR_exit_group, TOOL_FAILURE_STATUS);
}

/* ---- What Valgrind prints */

static void warn_of_unknown_syscall(ULong number)
{
	static Bool has_warned[SYSCALL_LIMIT];

	if (!has_warned[number % SYSCALL_LIMIT])
		warn("the software engine lacks system call %llu, so it fails with ENOSYS", number);
	has_warned[number % SYSCALL_LIMIT] = True;
}

static void take_line(void)
{
	static const HChar unknown_call[] = "unhandled amd64-linux syscall: ",
			   prefix[] = "valgrind: ";
	const HChar *call = VG_(strstr)(line, unknown_call), *own = VG_(strstr)(line, prefix);

	if (call)
		warn_of_unknown_syscall(VG_(strtoull10)(call + sizeof(unknown_call) - 1, NULL));
	else if (own && !complaint[0])
		VG_(strcpy)(complaint, own + sizeof(prefix) - 1);
	else if (VG_(strstr)(line, "EXEC FAILED") || VG_(strncmp)(line, "vex: ", 5) == 0)
		VG_(strcpy)(complaint, line);
}

OVERRIDE(Int, vgPlain_write, Int fd, const HChar *bytes, Int size)
{
	if (fd != VG_(log_output_sink))
		return __real_vgPlain_write(fd, bytes, size);
	for (Int i = 0; i < size; i++) {
		line[line_length] = bytes[i] == '\n' ? 0 : bytes[i];
		if (bytes[i] == '\n')
			take_line();
		line_length = bytes[i] == '\n' ? 0 : earlier(line_length + 1, LINE_SIZE - 1);
	}
	return size;
}

/* These two would describe a crash of the program, which is slow, and reads its stack. */
OVERRIDE(UInt, vgPlain_umsg, const HChar *format, ...)
{
	(void)format;
	return 0;
}

OVERRIDE(void, vgPlain_pp_ExeContext, void *context)
{
	(void)context;
}

/* ---- How it ends */

#define REMEDY "; try --engine sample"

OVERRIDE(void, vgPlain_core_panic, const HChar *text)
{
	if (VG_(strstr)(text, "Max number of threads"))
		fail("a process may have at most %d threads at once" REMEDY, THREAD_LIMIT);
	fail("Valgrind says \"%s\"" REMEDY, complaint[0] ? complaint : text);
}

OVERRIDE(void, vgPlain_core_panic_at, const HChar *text, const void *registers)
{
	(void)registers;
	fail("Valgrind says \"%s\"" REMEDY, text);
}

OVERRIDE(void, vgPlain_tool_panic, const HChar *text)
{
	fail("%s" REMEDY, text);
}

OVERRIDE(void, vgPlain_assert_fail, Bool is_core, const HChar *condition, const HChar *file,
	 Int line_number, const HChar *function, const HChar *format, ...)
{
	(void)is_core, (void)function, (void)format;
	fail("Valgrind's assertion \"%s\" at %s:%d is false" REMEDY, condition, file, line_number);
}

OVERRIDE(void, vgModuleLocal_am_assert_fail, const HChar *condition, const HChar *file,
	 Int line_number, const HChar *function)
{
	__wrap_vgPlain_assert_fail(True, condition, file, line_number, function, "");
}

OVERRIDE(void, vgModuleLocal_am_barf, const HChar *text)
{
	fail("Valgrind says \"%s\"" REMEDY, text);
}

OVERRIDE(void, vgModuleLocal_am_barf_toolow, const HChar *limit)
{
	fail("the program has more mappings than Valgrind can follow (%s)" REMEDY, limit);
}

/* The core calls this first when it has run out of memory. */
OVERRIDE(void, vgPlain_am_show_nsegments, Int level, const HChar *who)
{
	if (VG_(strcmp)(who, "out_of_memory") == 0)
		fail("Valgrind has run out of memory; raise ulimit -v, or try --engine sample");
	__real_vgPlain_am_show_nsegments(level, who);
}

/* Only Valgrind's own exits come here, and not the program's. */
OVERRIDE(void, vgPlain_exit, Int status)
{
	if (status != STATUS_CANNOT_RUN && status != STATUS_NOT_FOUND)
		fail("Valgrind says \"%s\"" REMEDY, complaint[0] ? complaint : "cannot go on");
	print_line(complaint);
	__real_vgPlain_exit(status);
}
