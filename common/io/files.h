/* File access that is safe on paths taken from a recording. */
#pragma once

#include "common/util/buffer.h"

/* Opens for reading. Refuses a FIFO or a device without opening it. Returns the descriptor. */
int file_open_regular(struct error *err, const char *path);
/* Appends a regular file, /proc and /sys included, of at most `limit` bytes. */
int file_read_all(struct error *err, const char *path, size_t limit, struct buffer *contents);
/* Like file_read_all, but from a descriptor. `path` is for messages. */
int file_read_rest(struct error *err, int fd, const char *path, size_t limit,
		   struct buffer *contents);
/* A nameless file in $TMPDIR, else /var/tmp or /tmp. Returns the descriptor. */
int file_create_temporary(struct error *err);

/* These return false with errno set; a read past the end sets EIO. */
bool file_write_all(int fd, const void *data, size_t size);
bool file_write_at(int fd, const void *data, size_t size, uint64_t offset);
bool file_read_at(int fd, void *data, size_t size, uint64_t offset);
bool file_is_pipe(int fd);
/* Where `fd` is a pipe, waits until all that was written to it has been read. */
bool file_await_reader(int fd);

/* Enlarges a pipe's buffer, where `fd` is a pipe and the system allows it. */
void file_widen_pipe(int fd);
