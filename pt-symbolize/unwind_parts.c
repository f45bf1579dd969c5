#include "pt-symbolize/unwind_parts.h"

#include "common/util/cursor.h"

/* As pt-record cuts them. */
#define MOST_PART_SIZE MIB
#define MOST_SECTIONS 256

struct layout {
	Elf64_Ehdr header;
	struct span sections, section_names;
};

/* The part stays decompressed, so that this costs nothing twice. */
static bool expand(struct image_part *part)
{
	if (!part->data.compressed)
		return true;
	AUTO(free_memory) uint8_t *plain = malloc(part->data.size);

	if (!plain || !blob_expand(part->data, plain))
		return false;
	free((void *)part->data.bytes.data);
	part->data = blob_plain((struct span){ TAKE(plain), part->data.size });
	return true;
}

/* Empty unless one part holds them all. */
static struct span bytes_at(struct image_parts *parts, uint64_t offset, uint64_t size)
{
	ARRAY_EACH(part, &parts->parts) {
		if (part->kind != IMAGE_PART_NAMES || offset - part->offset >= part->data.size)
			continue;
		if (part->data.size > MOST_PART_SIZE || !expand(part))
			break;
		struct cursor bytes = cursor_within(part->data.bytes, offset - part->offset, size);

		return cursor_rest(&bytes);
	}
	return NO_BYTES;
}

static bool read_layout(struct image_parts *parts, struct layout *layout)
{
	struct cursor cursor = cursor_over(bytes_at(parts, 0, sizeof(layout->header)));
	const Elf64_Ehdr *header = &layout->header;
	Elf64_Shdr names;

	if (!cursor_read(&cursor, &layout->header, sizeof(*header)) ||
	    header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_shentsize != sizeof(names) ||
	    header->e_shnum > MOST_SECTIONS || header->e_phoff != sizeof(*header))
		return false;
	layout->sections = bytes_at(parts, header->e_shoff, header->e_shnum * sizeof(names));
	cursor = cursor_within(layout->sections, header->e_shstrndx * sizeof(names), sizeof(names));
	if (!cursor_read(&cursor, &names, sizeof(names)))
		return false;
	layout->section_names = bytes_at(parts, names.sh_offset, names.sh_size);
	return layout->section_names.size > 0;
}

static bool overlaps(const struct image_part *part, const Elf64_Shdr *section)
{
	return section->sh_type != SHT_NOBITS && section->sh_size &&
	       (section->sh_offset - part->offset < part->data.size ||
		part->offset - section->sh_offset < section->sh_size);
}

static bool holds_only_unwind_tables(const struct layout *layout, const struct image_part *part)
{
	struct cursor sections = cursor_over(layout->sections);
	bool holds_some = false;

	for (Elf64_Shdr section; cursor_read(&sections, &section, sizeof(section));) {
		struct cursor names = cursor_over(layout->section_names);

		if (!overlaps(part, &section))
			continue;
		cursor_take(&names, section.sh_name);
		/* glibc has .interp next to them. */
		if (!cursor_skip_prefix(&names, ".interp") &&
		    !cursor_skip_prefix(&names, ".eh_frame") &&
		    !cursor_skip_prefix(&names, ".gcc_except_table"))
			return false;
		holds_some = true;
	}
	return holds_some;
}

void unwind_parts_drop(struct image_parts *parts)
{
	struct layout layout;
	size_t kept = 0;

	if (!read_layout(parts, &layout))
		return;
	/* The parts that have been decompressed hold headers. */
	ARRAY_EACH(part, &parts->parts) {
		if (part->data.compressed && holds_only_unwind_tables(&layout, part))
			free((void *)part->data.bytes.data);
		else
			parts->parts.items[kept++] = *part;
	}
	parts->parts.count = kept;
}
