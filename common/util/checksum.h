/* The CRC-32 of chunks, which is zlib's. */
#pragma once

#include <libdeflate.h>

#include "common/util/base.h"

/* Continues from `checksum`, which is 0 at the start. */
static inline uint32_t checksum_bytes(uint32_t checksum, struct span bytes)
{
	/* libdeflate takes a null pointer as a request for the starting value. */
	return bytes.size ? libdeflate_crc32(checksum, bytes.data, bytes.size) : checksum;
}
