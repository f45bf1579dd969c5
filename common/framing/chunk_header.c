#include "common/framing/chunk_header.h"

#include "common/util/checksum.h"

uint32_t header_checksum(const void *header, size_t size)
{
	return checksum_bytes(0, (struct span){ header, size - sizeof(uint32_t) });
}

bool chunk_header_is_sound(const struct chunk_header *header)
{
	return header->sync == CHUNK_SYNC &&
	       header->header_checksum == header_checksum(header, sizeof(*header));
}
