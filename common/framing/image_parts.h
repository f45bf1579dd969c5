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

/* A regular file that parts were read from, and can be read from again. */
struct part_file;

/* Leaves `fd` to the caller. */
int part_file_create(struct error *err, int fd, struct part_file **ret);
void part_file_release(struct part_file *file);

struct image_part {
	uint32_t image;
	uint32_t kind;
	uint64_t offset;
	struct blob data;
	/* If not NULL, this file has the stored bytes of `data`, at `position`. */
	struct part_file *file;
	uint64_t position;
};

/* 0 for a section that is never kept. */
unsigned image_section_kind(const struct elf_file *file, const struct elf_section *section);

/* Calls `take` for each part of the kinds in the mask `kinds`, which must include NAMES. */
int image_split(struct error *err, const struct elf_file *file, uint32_t image, unsigned kinds,
		int (*take)(struct error *err, void *context, const struct image_part *part),
		void *context);

/* `level` is zstd's, for a part that is not compressed yet. */
int image_part_write(struct error *err, struct output *out, const struct image_part *part,
		     int level);
bool image_part_parse(struct span payload, struct image_part *ret);

/* Parts kept as they arrived, until the image is needed. A part that lies in a file is not
 * copied. */
struct image_parts {
	ARRAY(struct image_part) parts;
	unsigned kinds;
};

int image_parts_add(struct error *err, struct image_parts *parts, const struct image_part *part);
/* Takes a copy of a kept part, and makes its stored bytes available. If they must be read from the
 * file, they go into `room`. */
int image_part_read(struct error *err, struct image_part *part, struct buffer *room);
void image_parts_free(struct image_parts *parts);
