/* Buffered output. A write error is sticky: write freely, then check, flush or finish. */
#pragma once

#include "common/io/placement.h"

enum output_flags {
	OUTPUT_BINARY = 1, /* refuse a terminal */
	OUTPUT_PRIVATE = 2, /* mode 0600 */
	/* The output cannot be made again. So output_finish waits for it to be delivered, and an
	 * earlier file is kept as FILE.old. */
	OUTPUT_RECORDING = 4,
	OUTPUT_LIVE = 8, /* what was flushed survives a failure or a crash: see placement.h */
};

/* Writing whole, aligned blocks lets the page cache use large pages, which cost a third less. */
#define OUTPUT_BLOCK_SIZE (256 * KIB)
#define OUTPUT_SLACK (4 * KIB) /* reserving no more than this keeps the blocks whole */
#define OUTPUT_BUFFER_SIZE (OUTPUT_BLOCK_SIZE + OUTPUT_SLACK)

struct output {
	const char *name; /* for messages */
	int fd;
	bool is_terminal;
	uint8_t *buffer;
	size_t used;
	uint64_t flushed;
	int errno_value;
	unsigned flags;
	struct placement placement;
};

/* NULL and "-" mean standard output. Anything but a regular file is written in place. For a path
 * that the user named, call destination_open instead. */
int output_open(struct error *err, struct output *out, const char *path, unsigned flags);
/* Whether the output would replace a file at `path`. */
bool output_would_replace(const char *path);
/* Takes ownership of `fd`. */
int output_adopt(struct error *err, struct output *out, int fd, const char *name);
/* Flushes, and waits until a new file is on the disk, or a pipe has been read to its end. */
int output_deliver(struct error *err, struct output *out);
/* Flushes and closes; only then has the output succeeded. */
int output_finish(struct error *err, struct output *out);
/* Drops an unfinished output, leaving any earlier file alone. Safe on a zeroed or finished
 * output. */
void output_deinit(struct output *out);

int output_check(struct error *err, const struct output *out);
/* Sets the error for a recording whose pipe has closed. */
int output_report_lost_reader(struct error *err, const struct output *out);
int output_flush(struct error *err, struct output *out);

void output_write(struct output *out, const void *data, size_t size);
void output_text(struct output *out, const char *text);
void output_decimal(struct output *out, uint64_t value);
PRINTF_LIKE(2) void output_printf(struct output *out, const char *format, ...);

/* Writes users' text so that it stays one harmless field, as escape_text does. */
void output_escaped(struct output *out, const char *text);

void output_drain(struct output *out);
void output_make_room(struct output *out, size_t size);

/* Room for up to OUTPUT_BUFFER_SIZE bytes. Pass the end of what was written to output_commit. */
static inline uint8_t *output_reserve(struct output *out, size_t size)
{
	if (unlikely(OUTPUT_BUFFER_SIZE - out->used < size))
		output_make_room(out, size);
	return out->buffer + out->used;
}

/* Where the room that output_reserve gives really ends. */
static inline const uint8_t *output_end(const struct output *out)
{
	return out->buffer + OUTPUT_BUFFER_SIZE;
}

static inline void output_commit(struct output *out, const uint8_t *end)
{
	out->used = (size_t)(end - out->buffer);
}

static inline void output_char(struct output *out, char character)
{
	*output_reserve(out, 1) = (uint8_t)character;
	out->used++;
}
