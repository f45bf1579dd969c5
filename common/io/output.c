#include "common/io/output.h"

#include <fcntl.h>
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

/* A name such as /dev/stdout stands for an open file, which must not be replaced. */
bool output_would_replace(const char *path)
{
	struct stat status;

	return path && strcmp(path, "-") != 0 && stat(path, &status) == 0 &&
	       S_ISREG(status.st_mode) && !starts_with(path, "/dev/std") &&
	       !starts_with(path, "/dev/fd/") && !starts_with(path, "/proc/");
}

static int open_path(struct output *out, const char *path)
{
	mode_t mode = out->flags & OUTPUT_PRIVATE ? 0600 : 0666;
	struct stat status;
	bool exists = stat(path, &status) == 0;

	if (exists && !output_would_replace(path))
		return open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
	if (exists && !(out->flags & OUTPUT_RECORDING))
		mode &= status.st_mode;
	return placement_create(&out->placement, path, mode, out->flags & OUTPUT_LIVE);
}

int output_open(struct error *err, struct output *out, const char *path, unsigned flags)
{
	bool is_standard = !path || strcmp(path, "-") == 0;

	*out = (struct output){ .flags = flags };
	int fd = is_standard ? STDOUT_FILENO : open_path(out, path);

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

void output_deinit(struct output *out)
{
	if (out->buffer)
		close(out->fd);
	placement_deinit(&out->placement, out->flushed);
	free(out->buffer);
	*out = (struct output){ .name = out->name,
				.flags = out->flags,
				.errno_value = out->errno_value };
}

/* The error carries no errno, because tool_main would end quietly on EPIPE. */
int output_report_lost_reader(struct error *err, const struct output *out)
{
	return error_set(
		err,
		"the reader of %s went away before it had the whole recording; write to a file with -o, or mend the next command in the pipeline",
		out->name);
}

int output_check(struct error *err, const struct output *out)
{
	if (!out->errno_value)
		return 0;
	if (out->errno_value == EPIPE && (out->flags & OUTPUT_RECORDING))
		return output_report_lost_reader(err, out);
	errno = out->errno_value;
	error_errno(err, "cannot write %s", out->name);
	return out->errno_value == ENOSPC || out->errno_value == EDQUOT || out->errno_value == EFBIG
		       ? error_append(err, "; make room, or name another place")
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

int output_deliver(struct error *err, struct output *out)
{
	if (output_flush(err, out) < 0)
		return -1;
	if (out->placement.final_path ? fsync(out->fd) < 0 : !file_await_reader(out->fd))
		out->errno_value = errno;
	return output_check(err, out);
}

int output_finish(struct error *err, struct output *out)
{
	bool is_recording = out->flags & OUTPUT_RECORDING;

	if ((is_recording ? output_deliver(err, out) : output_flush(err, out)) < 0)
		return -1;
	if (!placement_link(&out->placement, out->fd))
		out->errno_value = errno;
	free(TAKE(out->buffer));
	if (close(out->fd) < 0 && errno != EINTR)
		out->errno_value = errno;
	if (!out->errno_value && !placement_commit(&out->placement, is_recording))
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
