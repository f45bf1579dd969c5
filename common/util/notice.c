#include "common/util/notice.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/util/text.h"
#include "common/util/timespec.h"

#define CLEAR_LINE "\r\033[K"

static const char *tool_name;
static bool progress_shown; /* guarded by the lock of stderr */

void progress_clear(void)
{
	if (progress_shown)
		fputs(CLEAR_LINE, stderr);
	progress_shown = false;
}

/* Messages quote paths and names from the input, which must not be able to send control sequences
 * to the terminal. */
static void print_message(const char *message, const char *ending)
{
	AUTO(buffer_free) struct buffer line = { 0 };

	escape_text(&line, message);
	flockfile(stderr);
	progress_clear();
	fprintf(stderr, "%s: %s%s", tool_name, line.failed ? "out of memory" : buffer_text(&line),
		ending);
	progress_shown = !*ending;
	funlockfile(stderr);
}

void notice(const char *format, ...)
{
	char message[4096];
	va_list arguments;

	if (!tool_name)
		return;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	print_message(message, "\n");
}

static bool progress_is_due(void)
{
	static uint64_t due;
	struct timespec clock;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &clock);
	uint64_t now = timespec_ns(clock);

	/* Work that is done within a second needs no status line. */
	if (!due)
		due = now + NS_PER_SECOND;
	if (now < due)
		return false;
	due = now + NS_PER_SECOND / 10;
	return isatty(STDERR_FILENO) && !isatty(STDOUT_FILENO);
}

void progress(const char *format, ...)
{
	char message[256];
	va_list arguments;

	if (!tool_name || !progress_is_due())
		return;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	print_message(message, "");
}

void notice_set_tool_name(const char *name)
{
	tool_name = name;
}
