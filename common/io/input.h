/* Buffered input from a file or a pipe. gzip and zstd input is decompressed as it is read. */
#pragma once

#include "common/io/output.h"

struct input;

/* "-" means standard input. If the input is a pipe, the tool survives the first Ctrl-C: see
 * interrupt.h. */
int input_open(struct error *err, const char *path, struct input **ret);
/* Takes ownership of `fd`. */
int input_adopt(struct error *err, int fd, const char *name, struct input **ret);
void input_close(struct input *in);
DEFINE_CLEANUP(struct input *, input_close)

const char *input_name(const struct input *in);
uint64_t input_offset(const struct input *in);

/* Gives at least `size` bytes, or all that are left. They are valid until the next peek. */
int input_peek(struct error *err, struct input *in, size_t size, struct span *ret);
/* Consumes bytes that the last peek gave. */
void input_skip(struct input *in, size_t size);
/* Makes input_pass_on quicker between two pipes. */
int input_prepare_passing(struct error *err, struct input *in, const struct output *out);
/* Writes the last `size` bytes that were skipped. There must have been no peek since. */
void input_pass_on(struct input *in, size_t size, struct output *out);
/* The descriptor, if the input is a regular file whose offsets are those of input_offset; or -1. */
int input_plain_file(const struct input *in);
/* True if the next peek may have to wait for a writer. */
bool input_may_block(const struct input *in);
/* True if the compressed data around the input ended early or was corrupt. */
bool input_compression_damaged(const struct input *in);

/* Call this before any skip. Copies a pipe or compressed input to a temporary file, so that it can
 * be read at any offset. Returns a descriptor that the input still owns. */
int input_make_seekable(struct error *err, struct input *in);
/* For a seekable input. */
int input_rewind(struct error *err, struct input *in);
