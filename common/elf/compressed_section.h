/* Debug sections that the linker compressed. Older releases of libelf lack zstd. */
#pragma once

#include "common/elf/elf_file.h"
#include "common/util/buffer.h"

/* Appends the plain bytes of a fetched section that is SHF_COMPRESSED, or is one of GNU's older
 * .zdebug sections. Returns 1, or 0 if the section is corrupt, or -1. */
int compressed_section_expand(struct error *err, const struct elf_file *file,
			      const struct elf_section *section, struct buffer *plain);
