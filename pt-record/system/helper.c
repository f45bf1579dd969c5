#include "pt-record/system/helper.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "common/io/files.h"

static int spawn(struct error *err, const char *const *argv, int input, int output,
		 bool shows_errors, pid_t *ret)
{
	posix_spawn_file_actions_t actions;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	if (!shows_errors)
		posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

	int failure = posix_spawnp(ret, argv[0], &actions, NULL, (char *const *)argv, environ);

	posix_spawn_file_actions_destroy(&actions);
	errno = failure;
	return failure ? error_errno(err, "cannot run %s", argv[0]) : 0;
}

/* Files in memory stand in for pipes, so that neither side can block the other. */
int helper_run(struct error *err, const char *const *argv, struct span input, bool shows_errors,
	       struct buffer *output)
{
	AUTO(close_fd) int input_fd = memfd_create("input", MFD_CLOEXEC);
	AUTO(close_fd) int output_fd = memfd_create("output", MFD_CLOEXEC);
	pid_t pid;

	if (input_fd < 0 || output_fd < 0 || !file_write_at(input_fd, input.data, input.size, 0))
		return error_errno(err, "cannot run %s", argv[0]);
	if (spawn(err, argv, input_fd, output_fd, shows_errors, &pid) < 0)
		return -1;
	while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
		continue;

	size_t size = (size_t)lseek(output_fd, 0, SEEK_END);
	uint8_t *room = buffer_reserve(output, size + 1);

	if (room && file_read_at(output_fd, room, size, 0))
		output->size += size;
	return buffer_check(err, output);
}
