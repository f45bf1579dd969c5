/* zlib rather than libdeflate, which cannot stream: older viewers read only the first member of
 * a gzip file, and say nothing of the rest. */
#include "pt-export/formats/copy.h"

#include <zlib.h>

#include "common/io/files.h"

#define PIECE_SIZE (64 * KIB)
#define GZIP_WINDOW_BITS (15 + 16)
#define LEVEL 2
#define MEMORY_LEVEL 8

static void end_deflate(z_stream *stream)
{
	deflateEnd(stream);
}

static void deflate_piece(z_stream *stream, uint8_t *piece, size_t size, bool last,
			  struct output *out)
{
	stream->next_in = piece;
	stream->avail_in = size;
	do {
		stream->next_out = output_reserve(out, PIECE_SIZE);
		stream->avail_out = PIECE_SIZE;
		deflate(stream, last ? Z_FINISH : Z_NO_FLUSH);
		output_commit(out, stream->next_out);
	} while (!stream->avail_out);
}

int copy_to_output(struct error *err, int fd, uint64_t size, bool gzip, struct output *out)
{
	AUTO(end_deflate) z_stream stream = { 0 };
	uint8_t piece[PIECE_SIZE];
	uint64_t offset = 0;

	if (gzip && deflateInit2(&stream, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
				 Z_DEFAULT_STRATEGY) != Z_OK)
		return error_memory(err);
	do {
		size_t length = min_u64(PIECE_SIZE, size - offset);

		if (!file_read_at(fd, piece, length, offset))
			return error_errno(err, "cannot read a temporary file");
		offset += length;
		if (gzip)
			deflate_piece(&stream, piece, length, offset == size, out);
		else
			output_write(out, piece, length);
	} while (offset < size && !out->errno_value);
	return output_check(err, out);
}
