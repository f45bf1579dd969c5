/* The framing that recordings and event streams share: docs/recording-format.md. */
#pragma once

#include "common/io/input.h"
#include "common/io/output.h"
#include "common/util/buffer.h"

#define RECORDING_MAGIC "\x89PTREC\r\n"
#define EVENTS_MAGIC "\x89PTEVT\r\n"
#define MAGIC_SIZE 8
#define CHUNK_SYNC UINT32_C(0x4b4843f5)
#define CHUNK_SIZE_LIMIT (64 * MIB) /* stored, and decompressed */
#define CHUNK_TYPE(a, b, c, d) ((a) | (b) << 8 | (c) << 16 | (d) << 24)

enum {
	CHUNK_END = CHUNK_TYPE('E', 'N', 'D', ' '),
	CHUNK_INFO = CHUNK_TYPE('I', 'N', 'F', 'O'), /* a recording's first */
	CHUNK_IMAGE_DATA = CHUNK_TYPE('I', 'D', 'A', 'T'),
};

enum chunk_flags {
	CHUNK_REQUIRED = 1,
};

enum end_mark_flags {
	END_INPUT_DAMAGED = 1,
};

struct file_header {
	char magic[MAGIC_SIZE];
	uint32_t version, checksum;
};
_Static_assert(sizeof(struct file_header) == 16, "file layout changed");

struct chunk_header {
	uint32_t sync, type, flags, size, payload_checksum, header_checksum;
};
_Static_assert(sizeof(struct chunk_header) == 24, "file layout changed");

struct chunk_format {
	const char *magic;
	uint32_t version;
	enum input_kind kind;
	const char *description; /* "a recording" */
};

extern const struct chunk_format recording_format, events_format;

struct chunk {
	struct chunk_header header;
	struct span payload;
	uint64_t offset;
};

enum chunk_result {
	CHUNK_INPUT_ENDED = 0,
	CHUNK_FILE_BEGINS, /* a header: the first, or one after `cat` */
	CHUNK_READ, /* the end mark too */
	CHUNK_DAMAGE, /* bytes were skipped or are missing; the user has been told where */
};

/* Set `in` and `format`, and zero the rest. */
struct chunk_reader {
	struct input *in;
	const struct chunk_format *format;
	bool started, in_file;
	bool is_quiet; /* for a pass that another will follow */
	unsigned damage_count;
	bool damaged; /* here, or upstream as an end mark says: exit with EXIT_DAMAGED */
	uint64_t bytes_skipped;
};

bool chunk_header_is_sound(const struct chunk_header *header);

/* Returns a chunk_result or -1. The payload holds until the next call. */
int chunk_next(struct error *err, struct chunk_reader *reader, struct chunk *ret);
/* For a type that the caller does not know: -1 if it is required, else 0. */
int chunk_unknown(struct error *err, const struct chunk_reader *reader, const struct chunk *chunk);
/* Reports a chunk whose checksum holds but whose content makes no sense. */
void chunk_malformed(struct chunk_reader *reader, const struct chunk *chunk);

void chunk_write_file_header(struct output *out, const struct chunk_format *format);
/* Writes a required chunk. `second_checksum` is that of parts[1], or NULL if it is not known. */
void chunk_write_parts(struct output *out, uint32_t type, const struct span *parts,
		       size_t part_count, const uint32_t *second_checksum);
/* The same, with a payload of `head`, then `body`. */
void chunk_write(struct output *out, uint32_t type, struct span head, struct span body);
/* Writes a chunk that a reader who does not know its type may skip. */
void chunk_write_optional(struct output *out, uint32_t type, struct span payload);
/* Writes a chunk as it was read, without summing it again. */
void chunk_pass_on(struct output *out, const struct chunk *chunk);
void chunk_write_end(struct output *out, bool input_damaged);

#define SPAN_OF(object) ((struct span){ (const uint8_t *)&(object), sizeof(object) })
#define NO_BYTES ((struct span){ NULL, 0 })
