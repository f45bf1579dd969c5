/* An ELF file travels as the parts that matter, each at its own offset. Put back together with
 * zeros between them, they are a valid ELF file in which the sections left out are NOBITS. */
#pragma once

#include "common/elf/elf_file.h"
#include "common/framing/chunk.h"
#include "common/util/compress.h"

#define IMAGE_SIZE_LIMIT ((uint64_t)64 << 30)

enum image_part_kind {
	IMAGE_PART_NAMES = 1, /* headers, notes, symbols, PLTs, relocations, unwind tables */
	IMAGE_PART_CODE = 2,
	IMAGE_PART_DEBUG = 4,
};

struct image_part {
	uint32_t image;
	uint32_t kind;
	uint64_t offset;
	struct blob data;
};

/* Calls `take` for each part of the kinds in the mask `kinds`, which must include NAMES. */
int image_split(struct error *err, const struct elf_file *file, uint32_t image, unsigned kinds,
		int (*take)(struct error *err, void *context, const struct image_part *part),
		void *context);

/* `level` is zstd's, for a part that is not compressed yet. */
int image_part_write(struct error *err, struct output *out, const struct image_part *part,
		     int level);
bool image_part_parse(struct span payload, struct image_part *ret);

/* Parts kept as they came, until the image is needed. */
struct image_parts {
	ARRAY(struct image_part) parts;
	unsigned kinds;
	unsigned thread_count; /* how many may decompress them; 0 for the caller alone */
};

int image_parts_add(struct error *err, struct image_parts *parts, const struct image_part *part);
/* Puts the parts of the kinds in the mask together. `size` is the original file's. */
int image_parts_assemble(struct error *err, const struct image_parts *parts, unsigned kinds,
			 uint64_t size, const char *name, struct elf_file **ret);
void image_parts_free(struct image_parts *parts);
