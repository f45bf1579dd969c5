#include "common/io/pipe_shadow.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

/* Room for a few batches of events. */
#define SHADOW_SIZE (512 * KIB)

struct pipe_shadow {
	int ends[2], sink;
	uint64_t start, end; /* the offsets of what it holds */
	bool broken;
};

struct pipe_shadow *pipe_shadow_create(uint64_t offset)
{
	struct pipe_shadow *shadow = malloc(sizeof(*shadow));

	if (!shadow)
		return NULL;
	*shadow = (struct pipe_shadow){ .ends = { -1, -1 }, .start = offset, .end = offset };
	shadow->sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (shadow->sink >= 0 && pipe2(shadow->ends, O_CLOEXEC) == 0 &&
	    fcntl(shadow->ends[0], F_SETPIPE_SZ, (int)SHADOW_SIZE) > 0)
		return shadow;
	pipe_shadow_destroy(shadow);
	return NULL;
}

void pipe_shadow_destroy(struct pipe_shadow *shadow)
{
	if (!shadow)
		return;
	close_fd(&shadow->ends[0]);
	close_fd(&shadow->ends[1]);
	close_fd(&shadow->sink);
	free(shadow);
}

/* Returns false if it stopped short. */
static bool move_up_to(struct pipe_shadow *shadow, uint64_t offset, int fd)
{
	while (shadow->start < offset) {
		ssize_t count = splice(shadow->ends[0], NULL, fd, NULL, offset - shadow->start, 0);

		if (count <= 0)
			return false;
		shadow->start += (size_t)count;
	}
	return true;
}

/* Waits for `fd`, but never for the shadow, which nobody else would empty. */
static ssize_t share(struct pipe_shadow *shadow, int fd, size_t most)
{
	ssize_t count = tee(fd, shadow->ends[1], most, SPLICE_F_NONBLOCK);

	if (count >= 0 || errno != EAGAIN)
		return count;
	while (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1) < 0 && errno == EINTR)
		continue;
	count = tee(fd, shadow->ends[1], most, SPLICE_F_NONBLOCK);
	if (count >= 0 || errno != EAGAIN || !move_up_to(shadow, shadow->end, shadow->sink))
		return count;
	return tee(fd, shadow->ends[1], most, SPLICE_F_NONBLOCK);
}

ssize_t pipe_shadow_read(struct pipe_shadow *shadow, int fd, void *data, size_t most)
{
	ssize_t shared = shadow->broken ? 0 : share(shadow, fd, most);
	ssize_t count = read(fd, data, shared > 0 ? (size_t)shared : most);

	if (count > 0 && count == shared)
		shadow->end += (size_t)count;
	else
		shadow->broken = true;
	return count;
}

size_t pipe_shadow_pass(struct pipe_shadow *shadow, uint64_t offset, size_t size, int fd)
{
	if (offset < shadow->start || offset + size > shadow->end ||
	    !move_up_to(shadow, offset, shadow->sink))
		return 0;
	move_up_to(shadow, offset + size, fd);
	return shadow->start - offset;
}
