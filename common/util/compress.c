#include "common/util/compress.h"

#include <pthread.h>
#include <zstd.h>

/* Each thread keeps its contexts. Making one runs CPUID, which in a virtual machine takes as long
 * as decompressing a small frame. */
static pthread_key_t compressor_key, decompressor_key;
static bool has_keys;

static void free_compressor(void *context)
{
	ZSTD_freeCCtx(context);
}

static void free_decompressor(void *context)
{
	ZSTD_freeDCtx(context);
}

static __attribute__((constructor)) void create_keys(void)
{
	has_keys = pthread_key_create(&compressor_key, free_compressor) == 0 &&
		   pthread_key_create(&decompressor_key, free_decompressor) == 0;
}

/* These two return NULL if memory runs out. */
static ZSTD_CCtx *own_compressor(void)
{
	ZSTD_CCtx *context = has_keys ? pthread_getspecific(compressor_key) : NULL;

	if (has_keys && !context &&
	    pthread_setspecific(compressor_key, context = ZSTD_createCCtx()))
		ZSTD_freeCCtx(TAKE(context));
	return context;
}

static ZSTD_DCtx *own_decompressor(void)
{
	ZSTD_DCtx *context = has_keys ? pthread_getspecific(decompressor_key) : NULL;

	if (has_keys && !context &&
	    pthread_setspecific(decompressor_key, context = ZSTD_createDCtx()))
		ZSTD_freeDCtx(TAKE(context));
	return context;
}

int blob_compress(struct error *err, struct blob blob, int level, struct buffer *frame)
{
	if (blob.compressed) {
		buffer_append(frame, blob.bytes.data, blob.bytes.size);
		return buffer_check(err, frame);
	}
	size_t bound = ZSTD_compressBound(blob.bytes.size);
	uint8_t *room = buffer_reserve(frame, bound);
	ZSTD_CCtx *context = own_compressor();

	if (!room || !context)
		return error_memory(err);
	size_t size =
		ZSTD_compressCCtx(context, room, bound, blob.bytes.data, blob.bytes.size, level);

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
	ZSTD_DCtx *context = own_decompressor();

	if (!context)
		return error_memory(err);
	size_t size =
		ZSTD_decompressDCtx(context, plain, blob.size, blob.bytes.data, blob.bytes.size);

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
