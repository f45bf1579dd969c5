/* The CRC-32 of chunks, which is zlib's. */
#pragma once

#include "common/util/base.h"

/* Goes on from `checksum`, which is 0 at the start. */
uint32_t checksum_bytes(uint32_t checksum, struct span bytes);
