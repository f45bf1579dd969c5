#include "common/tool.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "common/text.h"

#define CLEAR_LINE "\r\033[K"

static const char *tool_name;
static bool progress_shown; /* guarded by the lock of stderr */

static void clear_progress(void)
{
	if (progress_shown)
		fputs(CLEAR_LINE, stderr);
	progress_shown = false;
}

/* Messages quote paths and names from the input, which must not drive the terminal. */
static void print_message(const char *message, const char *ending)
{
	AUTO(buffer_free) struct buffer line = { 0 };

	escape_text(&line, message);
	flockfile(stderr);
	clear_progress();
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
	uint64_t now = (uint64_t)clock.tv_sec * NS_PER_SECOND + (uint64_t)clock.tv_nsec;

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

static void pass_interrupt(int signal_number)
{
	(void)signal_number;
}

void tool_outlive_first_interrupt(void)
{
	static bool installed;
	struct sigaction action = { .sa_handler = pass_interrupt,
				    .sa_flags = SA_RESETHAND | SA_RESTART };
	struct sigaction before;

	if (!tool_name || installed)
		return;
	installed = true;
	if (sigaction(SIGINT, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
		sigaction(SIGINT, &action, NULL);
}

/* Else the first file opened would become a standard stream, and take in our messages. */
static void fill_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY);
	}
}

int tool_main(const char *name, int (*run)(struct error *err, int argc, char **argv), int argc,
	      char **argv)
{
	struct error err = { .status = EXIT_FAILED };

	tool_name = name;
	fill_closed_streams();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	int status = run(&err, argc, argv);

	clear_progress();
	if (status >= 0)
		return status;
	if (err.errno_value == EPIPE)
		return EXIT_DONE;
	print_message(err.message, "\n");
	return err.status;
}
