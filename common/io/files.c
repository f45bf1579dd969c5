#include "common/io/files.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/util/units.h"

int file_open_regular(struct error *err, const char *path)
{
	struct stat status;

	/* Merely opening some devices has effects, so look first. */
	if (stat(path, &status) < 0)
		return error_errno(err, "%s", path);
	if (S_ISREG(status.st_mode)) {
		AUTO(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

		if (fd < 0 || fstat(fd, &status) < 0)
			return error_errno(err, "%s", path);
		if (S_ISREG(status.st_mode))
			return take_fd(&fd);
	}
	return error_set(err, "%s is not a regular file", path);
}

int file_read_all(struct error *err, const char *path, size_t limit, struct buffer *contents)
{
	AUTO(close_fd) int fd = file_open_regular(err, path);

	return fd < 0 ? -1 : file_read_rest(err, fd, path, limit, contents);
}

int file_read_rest(struct error *err, int fd, const char *path, size_t limit,
		   struct buffer *contents)
{
	size_t start = contents->size;

	while (contents->size - start <= limit) {
		uint8_t *room = buffer_reserve(contents, 64 * KIB);

		if (!room)
			return error_memory(err);
		ssize_t count = read(fd, room, 64 * KIB);

		if (count == 0)
			return 0;
		if (count < 0 && errno != EINTR)
			return error_errno(err, "%s", path);
		contents->size += count > 0 ? (size_t)count : 0;
	}
	return error_set(err, "%s is larger than the limit of %s", path, format_size(limit).text);
}

int file_create_temporary(struct error *err)
{
	const char *folder = getenv("TMPDIR");
	char path[PATH_MAX];

	/* /tmp is often held in memory. */
	if (!folder || !*folder)
		folder = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
	int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (fd >= 0)
		return fd;
	snprintf(path, sizeof(path), "%s/pt-tools.XXXXXX", folder);
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return error_errno(err,
				   "cannot create a temporary file in %s (TMPDIR names the folder)",
				   folder);
	unlink(path);
	return fd;
}

/* Accounts for one read or write. Returns false if the transfer cannot go on. */
static bool advance(ssize_t count, size_t *done)
{
	if (count > 0)
		*done += (size_t)count;
	if (count == 0)
		errno = EIO;
	return count > 0 || errno == EINTR;
}

bool file_write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		if (advance(write(fd, (const uint8_t *)data + done, size - done), &done))
			continue;
		if (errno != EAGAIN)
			return false;
		poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
	}
	return true;
}

bool file_write_at(int fd, const void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		if (!advance(pwrite(fd, (const uint8_t *)data + done, size - done, offset + done),
			     &done))
			return false;
	}
	return true;
}

bool file_read_at(int fd, void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		if (!advance(pread(fd, (uint8_t *)data + done, size - done, offset + done), &done))
			return false;
	}
	return true;
}

bool file_is_pipe(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

bool file_await_reader(int fd)
{
	struct pollfd closed = { .fd = fd };
	int unread = 0;

	if (!file_is_pipe(fd))
		return true;
	/* No poll event says that a pipe is empty, so look repeatedly. The reader may take the last
	 * bytes and then close it. */
	for (int pause_ms = 1; ioctl(fd, FIONREAD, &unread) == 0 && unread && !closed.revents;
	     pause_ms += pause_ms < 50)
		poll(&closed, 1, pause_ms);
	errno = EPIPE;
	return !unread;
}

void file_widen_pipe(int fd)
{
	fcntl(fd, F_SETPIPE_SZ, (int)MIB);
}
