/* Puts an ELF file back together from its parts, loading each part when it is first read. A large
 * program runs little of its code, so most parts are never decompressed. */
#pragma once

#include "common/framing/image_parts.h"

/* Opens the parts of the kinds in the mask, which must outlive the file. `size` is the original
 * file's. A part that cannot be read later shows as zeros, and elf_check_pages reports it. */
int image_parts_open(struct error *err, const struct image_parts *parts, unsigned kinds,
		     uint64_t size, const char *name, struct elf_file **ret);
/* Like image_parts_open, but loads all bytes at once, for code that reads them without elf_fetch,
 * as libdw does. */
int image_parts_assemble(struct error *err, const struct image_parts *parts, unsigned kinds,
			 uint64_t size, const char *name, struct elf_file **ret);
