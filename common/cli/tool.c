#include "common/cli/tool.h"

#include <fcntl.h>
#include <signal.h>

#include "common/io/interrupt.h"
#include "common/io/truncation.h"
#include "common/util/notice.h"

/* Opens /dev/null for each closed standard stream. Otherwise the first file that we open would get
 * its descriptor, and our messages with it. */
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

	notice_set_tool_name(name);
	interrupt_enable_deferral();
	fill_closed_streams();
	truncation_is_fatal(name);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	int status = run(&err, argc, argv);

	progress_clear();
	if (status >= 0)
		return status;
	if (err.errno_value == EPIPE)
		return EXIT_DONE;
	notice("%s", err.message);
	return err.status;
}
