/* The framing that recordings and event streams share: docs/recording-format.md. */
#pragma once

#include "common/framing/chunk_header.h"
#include "common/framing/input_kind.h"
#include "common/io/output.h"
#include "common/util/buffer.h"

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
	bool is_quiet; /* report no damage: for a first pass that another will follow */
	unsigned damage_count;
	/* Damage was found here, or an end mark says that an earlier stage found some: exit with
	 * EXIT_DAMAGED. */
	bool damaged;
	uint64_t bytes_skipped;
};

/* Returns a chunk_result or -1. The payload is valid until the next call. */
int chunk_next(struct error *err, struct chunk_reader *reader, struct chunk *ret);
/* For a type that the caller does not know: -1 if it is required, else 0. */
int chunk_unknown(struct error *err, const struct chunk_reader *reader, const struct chunk *chunk);
/* Reports a chunk whose checksum is right but whose content is invalid. */
void chunk_malformed(struct chunk_reader *reader, const struct chunk *chunk);

void chunk_write_file_header(struct output *out, const struct chunk_format *format);
/* Writes a required chunk. `second_checksum` is that of parts[1], or NULL if it is not known. */
void chunk_write_parts(struct output *out, uint32_t type, const struct span *parts,
		       size_t part_count, const uint32_t *second_checksum);
/* Writes a required chunk whose payload is `head` and then `body`. */
void chunk_write(struct output *out, uint32_t type, struct span head, struct span body);
/* Writes a chunk that a reader who does not know its type may skip. */
void chunk_write_optional(struct output *out, uint32_t type, struct span payload);
/* Writes a chunk as it was read, without computing its checksums again. */
void chunk_pass_on(struct output *out, const struct chunk *chunk);
void chunk_write_end(struct output *out, bool input_damaged);

#define SPAN_OF(object) ((struct span){ (const uint8_t *)&(object), sizeof(object) })
#define NO_BYTES ((struct span){ NULL, 0 })
