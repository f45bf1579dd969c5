#include "common/elf/compressed_section.h"

#include <libdeflate.h>

#include "common/util/compress.h"
#include "common/util/cursor.h"

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

DEFINE_CLEANUP(struct libdeflate_decompressor *, libdeflate_free_decompressor)

/* The header's type is 0 if the section has no header. */
static GElf_Chdr take_header(const struct elf_file *file, const struct elf_section *section,
			     struct cursor *bytes)
{
	GElf_Chdr wide = { 0 };
	Elf32_Chdr narrow = { 0 };

	if (!(section->header.sh_flags & SHF_COMPRESSED)) {
		wide.ch_type = cursor_skip_prefix(bytes, "ZLIB") ? ELFCOMPRESS_ZLIB : 0;
		wide.ch_size = __builtin_bswap64(cursor_u64(bytes));
	} else if (file->is_32_bit) {
		cursor_read(bytes, &narrow, sizeof(narrow));
		wide = (GElf_Chdr){ narrow.ch_type, .ch_size = narrow.ch_size };
	} else {
		cursor_read(bytes, &wide, sizeof(wide));
	}
	return wide;
}

static bool expand_bytes(uint32_t method, struct span packed, uint8_t *plain, uint32_t size)
{
	if (method == ELFCOMPRESS_ZSTD)
		return blob_expand((struct blob){ packed, size, true }, plain);
	AUTO(libdeflate_free_decompressorp)
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();

	return method == ELFCOMPRESS_ZLIB && inflater &&
	       libdeflate_zlib_decompress(inflater, packed.data, packed.size, plain, size, NULL) ==
		       LIBDEFLATE_SUCCESS;
}

int compressed_section_expand(struct error *err, const struct elf_file *file,
			      const struct elf_section *section, struct buffer *plain)
{
	struct cursor packed = cursor_over(section->bytes);
	GElf_Chdr header = take_header(file, section, &packed);

	if (packed.overrun || header.ch_size > UINT32_MAX)
		return 0;
	uint8_t *room = buffer_reserve(plain, header.ch_size + 1);

	if (!room)
		return error_memory(err);
	if (!expand_bytes(header.ch_type, cursor_rest(&packed), room, header.ch_size))
		return 0;
	plain->size += header.ch_size;
	return 1;
}
