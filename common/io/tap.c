#include "common/io/tap.h"

#include <fcntl.h>
#include <poll.h>

#include "common/io/files.h"

/* Fewer bytes are quicker to copy. */
#define LEAST_SPLICE (16 * KIB)

void tap_open(struct tap *tap, int input_fd, uint64_t offset, const struct output *out)
{
	tap->start = tap->end = offset;
	tap->is_open =
		file_is_pipe(input_fd) && file_is_pipe(out->fd) && pipe2(tap->fds, O_CLOEXEC) == 0;
	if (tap->is_open)
		file_widen_pipe(tap->fds[1]);
}

void tap_close(struct tap *tap)
{
	if (tap->is_open) {
		close(tap->fds[0]);
		close(tap->fds[1]);
	}
	tap->is_open = false;
}

static void drop_until(struct tap *tap, uint64_t offset)
{
	uint8_t dropped[16 * KIB];

	while (tap->is_open && tap->start < offset) {
		ssize_t count =
			read(tap->fds[0], dropped, min_u64(offset - tap->start, sizeof(dropped)));

		if (count > 0)
			tap->start += (size_t)count;
		else
			tap_close(tap);
	}
}

/* Tees input into the tap. Returns how many bytes, or `most` if the tap is closed. */
static size_t take(struct tap *tap, int input_fd, size_t most)
{
	struct pollfd input = { .fd = input_fd, .events = POLLIN };

	while (tap->is_open) {
		ssize_t count = tee(input_fd, tap->fds[1], most, SPLICE_F_NONBLOCK);

		if (count > 0) {
			tap->end += (size_t)count;
			return (size_t)count;
		}
		/* EAGAIN means that the input is empty, or that the tap is full. */
		if (!count || errno != EAGAIN) {
			tap_close(tap);
			break;
		}
		if (input.revents)
			drop_until(tap, tap->end);
		poll(&input, 1, -1);
	}
	return most;
}

ssize_t tap_read(struct tap *tap, int input_fd, void *bytes, size_t most)
{
	size_t taken = take(tap, input_fd, most);
	ssize_t count = read(input_fd, bytes, taken);

	/* A pipe in packet mode may give fewer bytes than were teed, which puts the tap out of
	 * step. */
	if (count >= 0 && (size_t)count != taken)
		tap_close(tap);
	return count;
}

void tap_write(struct tap *tap, uint64_t offset, struct span bytes, struct output *out)
{
	size_t done = 0;

	if (tap->is_open && bytes.size >= LEAST_SPLICE && offset >= tap->start) {
		drop_until(tap, offset);
		output_drain(out);
		for (ssize_t count;
		     tap->is_open && !out->errno_value && done < bytes.size &&
		     (count = splice(tap->fds[0], NULL, out->fd, NULL, bytes.size - done, 0)) > 0;)
			done += (size_t)count;
		tap->start += done;
		out->flushed += done;
	}
	/* Writes whatever was not spliced. After an error, this also reports it. */
	output_write(out, bytes.data + done, bytes.size - done);
}
