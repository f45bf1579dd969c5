/* Passes bytes from one pipe to another without copying them a second time.
 *
 * A filter must read its input to check it. If it then wrote the same bytes, the kernel would find
 * new pages for them. A tap is a third pipe, which shares the pages of everything that is read
 * (tee(2)), so that the same pages can go on to the output (splice(2)). */
#pragma once

#include "common/io/output.h"

struct tap {
	int fds[2];
	uint64_t start, end; /* the input offsets of the bytes that the tap holds */
	bool is_open;
};

/* `offset` is that of the next byte to be read. The tap stays closed unless the input and the
 * output are both pipes. */
void tap_open(struct tap *tap, int input_fd, uint64_t offset, const struct output *out);
void tap_close(struct tap *tap);

/* As read(2). */
ssize_t tap_read(struct tap *tap, int input_fd, void *bytes, size_t most);
/* Writes bytes that were read at that offset. */
void tap_write(struct tap *tap, uint64_t offset, struct span bytes, struct output *out);
