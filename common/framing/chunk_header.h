/* The fixed parts of the framing that recordings and event streams share. */
#pragma once

#include "common/util/base.h"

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

/* Works for both kinds of header. A header's last four bytes hold this checksum of the others. */
uint32_t header_checksum(const void *header, size_t size);
bool chunk_header_is_sound(const struct chunk_header *header);
