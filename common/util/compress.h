/* zstd frames inside chunks. */
#pragma once

#include "common/util/buffer.h"

/* Bytes that may still be in their stored form. */
struct blob {
	struct span bytes;
	uint32_t size; /* once decompressed */
	bool compressed;
};

static inline struct blob blob_plain(struct span bytes)
{
	return (struct blob){ bytes, (uint32_t)bytes.size, false };
}

/* Appends the blob as one zstd frame. */
int blob_compress(struct error *err, struct blob blob, int level, struct buffer *frame);
/* Fills blob.size bytes. False if the frame is corrupt or of another size. */
bool blob_expand(struct blob blob, uint8_t *plain);
/* Like blob_expand, but sets an error: damaged input for a corrupt frame, or out of memory. */
int blob_expand_into(struct error *err, struct blob blob, uint8_t *plain);
/* Like blob_expand_into, but appends to a buffer. */
int blob_append(struct error *err, struct blob blob, struct buffer *plain);
