#include "common/util/compress.h"

#include <zstd.h>
#include <zstd_errors.h>

int blob_compress(struct error *err, struct blob blob, int level, struct buffer *frame)
{
	if (blob.compressed) {
		buffer_append(frame, blob.bytes.data, blob.bytes.size);
		return buffer_check(err, frame);
	}
	size_t bound = ZSTD_compressBound(blob.bytes.size);
	uint8_t *room = buffer_reserve(frame, bound);

	if (!room)
		return error_memory(err);
	size_t size = ZSTD_compress(room, bound, blob.bytes.data, blob.bytes.size, level);

	if (ZSTD_isError(size))
		return error_set(err, "cannot compress: %s", ZSTD_getErrorName(size));
	frame->size += size;
	return 0;
}

int blob_expand_into(struct error *err, struct blob blob, uint8_t *plain)
{
	if (!blob.compressed) {
		if (blob.size)
			memcpy(plain, blob.bytes.data, blob.size);
		return 0;
	}
	size_t size = ZSTD_decompress(plain, blob.size, blob.bytes.data, blob.bytes.size);

	if (ZSTD_getErrorCode(size) == ZSTD_error_memory_allocation)
		return error_memory(err);
	return size == blob.size ? 0
				 : error_damaged(err, "compressed data in the input is corrupt");
}

bool blob_expand(struct blob blob, uint8_t *plain)
{
	struct error ignored;

	return blob_expand_into(&ignored, blob, plain) == 0;
}

int blob_append(struct error *err, struct blob blob, struct buffer *plain)
{
	uint8_t *room = buffer_reserve(plain, blob.size);

	if (!room)
		return error_memory(err);
	if (blob_expand_into(err, blob, room) < 0)
		return -1;
	plain->size += blob.size;
	return 0;
}
