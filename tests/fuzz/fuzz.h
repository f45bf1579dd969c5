/* What the libFuzzer targets share. */
#pragma once

#include <libdeflate.h>
#include <sys/mman.h>

#include "common/framing/chunk.h"
#include "common/io/files.h"
#include "tests/unit_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline struct input *fuzz_input(struct span bytes)
{
	int fd = memfd_create("input", MFD_CLOEXEC);
	struct error err;
	struct input *in;

	CHECK(fd >= 0 && file_write_at(fd, bytes.data, bytes.size, 0) &&
	      input_adopt(&err, fd, "input", &in) == 0);
	return in;
}

static inline void fuzz_output(struct output *out)
{
	struct error err;

	CHECK(output_adopt(&err, out, memfd_create("output", MFD_CLOEXEC), "output") == 0);
}

/* Checksums would stop nearly every mutation at the door, so those of an input of even size are
 * made right again. Odd sizes exercise the recovery from damage. */
static inline struct input *fuzz_sealed_input(const uint8_t *data, size_t size)
{
	AUTO(buffer_free) struct buffer copy = { 0 };
	struct chunk_header header;

	buffer_append(&copy, data, size);
	for (size_t at = 0; size % 2 == 0 && at + sizeof(header) <= size; at++) {
		memcpy(&header, copy.data + at, sizeof(header));
		if (header.sync != CHUNK_SYNC)
			continue;
		header.size = min_u64(header.size, size - at - sizeof(header));
		header.payload_checksum =
			libdeflate_crc32(0, copy.data + at + sizeof(header), header.size);
		header.header_checksum = libdeflate_crc32(
			0, &header, offsetof(struct chunk_header, header_checksum));
		memcpy(copy.data + at, &header, sizeof(header));
		at += sizeof(header) + header.size - 1;
	}
	return fuzz_input(buffer_span(&copy));
}
