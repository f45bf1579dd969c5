/* A second pipe that shares the pages of what is read from the first, so that bytes which have been
 * checked can go on to a third without another copy. It only ever saves work: after any trouble it
 * passes nothing, and its user writes the bytes as usual. */
#pragma once

#include "common/util/base.h"

struct pipe_shadow;

/* NULL if it cannot be had. `offset` is that of the next byte to be read. */
struct pipe_shadow *pipe_shadow_create(uint64_t offset);
void pipe_shadow_destroy(struct pipe_shadow *shadow); /* NULL is fine */

/* As read(2) on the pipe `fd`. */
ssize_t pipe_shadow_read(struct pipe_shadow *shadow, int fd, void *data, size_t most);
/* Moves bytes that have been read to the pipe `fd`, and forgets those before them. Returns how many
 * it moved, from the first on. */
size_t pipe_shadow_pass(struct pipe_shadow *shadow, uint64_t offset, size_t size, int fd);
