#include "common/io/output.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "common/io/files.h"
#include "common/util/text.h"

int output_adopt(struct error *err, struct output *out, int fd, const char *name)
{
	out->name = name;
	out->fd = fd;
	out->is_terminal = isatty(fd);
	out->buffer = malloc(OUTPUT_BUFFER_SIZE);
	if (!out->buffer) {
		close(fd);
		return error_memory(err);
	}
	file_widen_pipe(fd);
	return 0;
}

/* A file with no name leaves nothing behind, however the tool ends. */
static int open_unnamed(struct output *out, mode_t mode)
{
	const char *last_part = path_last_part(out->final_path);
	AUTO(free_memory)
	char *folder = strndup(out->final_path, (size_t)(last_part - out->final_path));

	if (!folder || asprintf(&out->temporary_path, "%s.pt-tools.%d.%p.partial", folder, getpid(),
				(void *)out) < 0) {
		out->temporary_path = NULL;
		return -1;
	}
	if (access("/proc/self/fd", X_OK) == 0) {
		int fd = open(*folder ? folder : ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);

		if (fd >= 0)
			return fd;
	}
	return open(out->temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

static int open_keeping_old(const char *path, mode_t mode)
{
	char old_path[PATH_MAX + 8];

	snprintf(old_path, sizeof(old_path), "%s.old", path);
	if (rename(path, old_path) < 0 && errno != ENOENT)
		return -1;
	return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

static int open_path(struct output *out, const char *path, unsigned flags)
{
	mode_t mode = flags & OUTPUT_PRIVATE ? 0600 : 0666;
	struct stat status;
	bool exists = stat(path, &status) == 0;

	/* A name such as /dev/stdout stands for an open file, which must not be replaced. */
	if (exists && (!S_ISREG(status.st_mode) || starts_with(path, "/dev/std") ||
		       starts_with(path, "/dev/fd/") || starts_with(path, "/proc/")))
		return open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
	AUTO(free_memory) char *target = exists ? realpath(path, NULL) : strdup(path);

	if (!target)
		return -1;
	if (flags & OUTPUT_KEEP_OLD)
		return open_keeping_old(target, mode);
	out->final_path = TAKE(target);
	return open_unnamed(out, exists ? status.st_mode & mode : mode);
}

int output_open(struct error *err, struct output *out, const char *path, unsigned flags)
{
	bool is_standard = !path || strcmp(path, "-") == 0;

	*out = (struct output){ 0 };
	int fd = is_standard ? STDOUT_FILENO : open_path(out, path, flags);

	if (fd < 0)
		return error_errno(err, "cannot write %s", path);
	if (output_adopt(err, out, fd, is_standard ? "standard output" : path) < 0)
		return -1;
	if (out->is_terminal && (flags & OUTPUT_BINARY))
		return error_usage(
			err,
			"the output is binary and %s is a terminal; name a file with -o, or use a pipe",
			out->name);
	return 0;
}

static bool is_input(const struct stat *file, const char *input)
{
	struct stat source;

	if (!input ||
	    (strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &source) : stat(input, &source)) < 0)
		return false;
	return source.st_dev == file->st_dev && source.st_ino == file->st_ino;
}

int output_spare_inputs(struct error *err, const char *path, const char *const *inputs,
			size_t count)
{
	struct stat file;

	if (!path || strcmp(path, "-") == 0 || stat(path, &file) < 0 || !S_ISREG(file.st_mode))
		return 0;
	for (size_t i = 0; i < count; i++) {
		if (is_input(&file, inputs[i]))
			return error_usage(err, "-o %s would replace the input; name another file",
					   path);
	}
	return 0;
}

void output_deinit(struct output *out)
{
	if (out->buffer)
		close(out->fd);
	if (out->temporary_path)
		unlink(out->temporary_path);
	free(out->buffer);
	free(out->final_path);
	free(out->temporary_path);
	*out = (struct output){ .name = out->name, .errno_value = out->errno_value };
}

int output_check(struct error *err, const struct output *out)
{
	if (!out->errno_value)
		return 0;
	errno = out->errno_value;
	error_errno(err, "cannot write %s", out->name);
	return out->errno_value == ENOSPC || out->errno_value == EDQUOT || out->errno_value == EFBIG
		       ? error_append(err, "; make room, or name another place with -o")
		       : -1;
}

static void write_through(struct output *out, const void *data, size_t size)
{
	if (!out->errno_value && !file_write_all(out->fd, data, size))
		out->errno_value = errno;
	out->flushed += size;
}

void output_drain(struct output *out)
{
	write_through(out, out->buffer, out->used);
	out->used = 0;
}

void output_make_room(struct output *out, size_t size)
{
	size_t kept = (out->flushed + out->used) % OUTPUT_BLOCK_SIZE;

	if (kept > out->used || kept + size > OUTPUT_BUFFER_SIZE)
		kept = 0;
	write_through(out, out->buffer, out->used - kept);
	memmove(out->buffer, out->buffer + out->used - kept, kept);
	out->used = kept;
}

int output_flush(struct error *err, struct output *out)
{
	output_drain(out);
	return output_check(err, out);
}

static bool link_temporary(const struct output *out)
{
	char source[32];
	struct stat status;

	snprintf(source, sizeof(source), "/proc/self/fd/%d", out->fd);
	return fstat(out->fd, &status) == 0 &&
	       (status.st_nlink ||
		linkat(AT_FDCWD, source, AT_FDCWD, out->temporary_path, AT_SYMLINK_FOLLOW) == 0);
}

int output_finish(struct error *err, struct output *out)
{
	if (output_flush(err, out) < 0)
		return -1;
	if (out->final_path && !link_temporary(out))
		out->errno_value = errno;
	free(TAKE(out->buffer));
	if (close(out->fd) < 0 && errno != EINTR)
		out->errno_value = errno;
	if (!out->errno_value && out->final_path &&
	    rename(out->temporary_path, out->final_path) < 0)
		out->errno_value = errno;
	output_deinit(out);
	return output_check(err, out);
}

/* Writes the buffer and a large block in one call, so that a pipe's reader wakes only once. */
static void write_after_buffer(struct output *out, const uint8_t *data, size_t size)
{
	struct iovec both[] = { { out->buffer, out->used }, { (void *)data, size } };
	ssize_t result = out->errno_value ? 0 : writev(out->fd, both, COUNT_OF(both));
	size_t written = result > 0 ? (size_t)result : 0, of_buffer = min_u64(written, out->used);

	/* After an error or a short write, the ordinary path reports it or writes the rest. */
	out->flushed += written;
	write_through(out, out->buffer + of_buffer, out->used - of_buffer);
	write_through(out, data + (written - of_buffer), size - (written - of_buffer));
	out->used = 0;
}

void output_write(struct output *out, const void *data, size_t size)
{
	if (size >= OUTPUT_BLOCK_SIZE / 8) {
		write_after_buffer(out, data, size);
	} else if (size) {
		memcpy(output_reserve(out, size), data, size);
		out->used += size;
	}
}

void output_text(struct output *out, const char *text)
{
	output_write(out, text, strlen(text));
}

void output_decimal(struct output *out, uint64_t value)
{
	char digits[40];
	size_t first = 20;

	do {
		digits[--first] = (char)('0' + value % 10);
		value /= 10;
	} while (value);
	/* A copy of fixed size is faster; only the digits are kept. */
	memcpy(output_reserve(out, 20), digits + first, 20);
	out->used += 20 - first;
}

void output_printf(struct output *out, const char *format, ...)
{
	char *text;
	va_list arguments;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);

	va_end(arguments);
	if (length < 0) {
		out->errno_value = ENOMEM;
		return;
	}
	output_write(out, text, (size_t)length);
	free(text);
}

void output_escaped(struct output *out, const char *text)
{
	size_t plain = plain_text_length(text);

	output_write(out, text, plain);
	if (!text[plain])
		return;
	AUTO(buffer_free) struct buffer escaped = { 0 };

	escape_text(&escaped, text + plain);
	if (escaped.failed)
		out->errno_value = ENOMEM;
	output_write(out, escaped.data, escaped.size);
}
