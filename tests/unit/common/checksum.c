/* checksum_bytes against zlib, at every length and alignment around its blocks. */
#include <zlib.h>

#include "common/util/checksum.h"
#include "tests/unit_check.h"

int main(void)
{
	static uint8_t bytes[100000];
	uint64_t state = 1;

	for (size_t i = 0; i < sizeof(bytes); i++) {
		state = state * UINT64_C(6364136223846793005) + 1;
		bytes[i] = state >> 56;
	}
	for (size_t size = 0; size < sizeof(bytes) - 64; size += size < 2000 ? 1 : 997) {
		struct span part = { bytes + size % 61, size };
		uint32_t start = size % 3 ? (uint32_t)(size * state) : 0;

		CHECK_EQUAL(checksum_bytes(start, part), crc32(start, part.data, size));
	}
	return 0;
}
