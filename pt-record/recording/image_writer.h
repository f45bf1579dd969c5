/* Writes the parts of an ELF file into a recording. Compressing them is most of what it takes to
 * write a large program's recording, so several threads may share that. */
#pragma once

#include "common/framing/image_parts.h"

/* The bytes are the same for any number of threads. `is_hurried` is read as the work goes on. Until
 * it is set, one thread does all the work, and then there is one for each CPU. */
int image_write(struct error *err, struct output *out, const struct elf_file *file, uint32_t image,
		unsigned kinds, const atomic_bool *is_hurried);
