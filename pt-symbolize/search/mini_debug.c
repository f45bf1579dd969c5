#include "pt-symbolize/search/mini_debug.h"

#include <lzma.h>

#include "common/util/buffer.h"
#include "common/util/notice.h"

#define SIZE_LIMIT (256 * MIB)
#define STEP (256 * KIB)

static bool expand_xz(struct span packed, struct buffer *plain)
{
	AUTO(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, SIZE_LIMIT, 0);

	stream.next_in = packed.data;
	stream.avail_in = packed.size;
	while (status == LZMA_OK && plain->size < SIZE_LIMIT) {
		stream.next_out = buffer_reserve(plain, STEP);
		stream.avail_out = STEP;
		if (!stream.next_out)
			return false;
		status = lzma_code(&stream, LZMA_FINISH);
		plain->size += STEP - stream.avail_out;
	}
	return status == LZMA_STREAM_END;
}

struct elf_file *mini_debug_open(const struct elf_file *object)
{
	AUTO(buffer_free) struct buffer plain = { 0 };
	struct elf_section section;
	struct elf_file *file;
	struct error ignored;

	if (!elf_find_section(object, ".gnu_debugdata", &section))
		return NULL;
	if (expand_xz(section.bytes, &plain) &&
	    elf_file_from_copy(&ignored, buffer_span(&plain), object->name, &file) == 0)
		return file;
	notice("%s: the symbols in .gnu_debugdata are corrupt or too large, and are not used",
	       object->name);
	return NULL;
}
