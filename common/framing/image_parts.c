#include "common/framing/image_parts.h"

#include <fcntl.h>

#include "common/io/files.h"
#include "common/util/cursor.h"

/* DWARF is always read whole, and larger parts compress better. */
#define DEBUG_PART_SIZE MIB

struct part_header {
	uint32_t image, kind;
	uint64_t offset;
	uint32_t size, reserved;
};
_Static_assert(sizeof(struct part_header) == 24, "file layout changed");

struct extent {
	uint64_t offset, size;
	unsigned kind;
};

typedef ARRAY(struct extent) extent_list;

static bool is_needed_for_names(const struct elf_section *section)
{
	static const char *const prefixes[] = {
		".plt",
		".iplt",
		".rela.plt",
		".rel.plt",
		".rela.iplt",
		".eh_frame",
		".gcc_except_table",
		".gnu_debug",
		".gopclntab",
		".data.rel.ro.gopclntab",
		".go.buildinfo",
		".go.module",
		".interp",
	};
	static const uint32_t types[] = { SHT_SYMTAB,	  SHT_DYNSYM,	   SHT_STRTAB,
					  SHT_NOTE,	  SHT_DYNAMIC,	   SHT_GNU_versym,
					  SHT_GNU_verdef, SHT_SYMTAB_SHNDX };

	for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
		if (starts_with(section->name, prefixes[i]))
			return true;
	}
	for (size_t i = 0; i < COUNT_OF(types); i++) {
		if (section->header.sh_type == types[i])
			return true;
	}
	/* These name the stubs of .plt.got. */
	return strcmp(section->name, ".rela.dyn") == 0 || strcmp(section->name, ".rel.dyn") == 0;
}

unsigned image_section_kind(const struct elf_file *file, const struct elf_section *section)
{
	struct elf_section go_mark;

	if (is_needed_for_names(section))
		return IMAGE_PART_NAMES;
	/* An external linker merges Go's table of functions into this one. */
	if (strcmp(section->name, ".data.rel.ro") == 0 &&
	    elf_locate_section(file, ".go.buildinfo", &go_mark))
		return IMAGE_PART_NAMES;
	/* Go's own table says all that its .debug_frame does. */
	if ((strcmp(section->name, ".debug_frame") == 0 ||
	     strcmp(section->name, ".zdebug_frame") == 0) &&
	    !elf_locate_section(file, ".go.buildinfo", &go_mark))
		return IMAGE_PART_NAMES;
	if (section->header.sh_flags & SHF_EXECINSTR)
		return IMAGE_PART_CODE;
	if (starts_with(section->name, ".debug") || starts_with(section->name, ".zdebug"))
		return IMAGE_PART_DEBUG;
	return 0;
}

static int list_extents(struct error *err, const struct elf_file *file, const GElf_Ehdr *header,
			extent_list *extents)
{
	size_t section_count = 0;
	bool has_sections = false;

	elf_getshdrnum(file->elf, &section_count);
	if (ARRAY_PUSH(err, extents, (struct extent){ 0, header->e_ehsize, IMAGE_PART_NAMES }) <
		    0 ||
	    ARRAY_PUSH(err, extents,
		       (struct extent){ header->e_phoff, file->segments.count * header->e_phentsize,
					IMAGE_PART_NAMES }) < 0 ||
	    ARRAY_PUSH(err, extents,
		       (struct extent){ header->e_shoff, section_count * header->e_shentsize,
					IMAGE_PART_NAMES }) < 0)
		return -1;
	for (struct elf_section section = { 0 }; elf_next_section(file, &section);) {
		has_sections = true;
		if (ARRAY_PUSH(err, extents,
			       (struct extent){ section.header.sh_offset, section.bytes.size,
						image_section_kind(file, &section) }) < 0)
			return -1;
	}
	ARRAY_EACH(segment, &file->segments) {
		unsigned kind = segment->p_type == PT_NOTE ? IMAGE_PART_NAMES : 0;

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
			kind = IMAGE_PART_CODE;
		if (!has_sections && kind &&
		    ARRAY_PUSH(err, extents,
			       (struct extent){ segment->p_offset, segment->p_filesz, kind }) < 0)
			return -1;
	}
	return 0;
}

static int compare_extents(const void *a, const void *b)
{
	const struct extent *left = a, *right = b;

	return compare_u64(left->kind, right->kind) ?: compare_u64(left->offset, right->offset);
}

/* Padding between sections is kept, so that a run of them makes one part. */
static void merge_extents(const struct elf_file *file, unsigned kinds, extent_list *extents)
{
	size_t kept = 0;

	ARRAY_SORT(extents, compare_extents);
	ARRAY_EACH(extent, extents) {
		struct extent *last = kept ? &extents->items[kept - 1] : NULL;

		if (!(extent->kind & kinds) || !extent->size ||
		    cursor_within(file->bytes, extent->offset, extent->size).overrun)
			continue;
		if (last && last->kind == extent->kind &&
		    extent->offset < last->offset + last->size + 16)
			last->size =
				max_u64(last->size, extent->offset + extent->size - last->offset);
		else
			extents->items[kept++] = *extent;
	}
	extents->count = kept;
}

int image_split(struct error *err, const struct elf_file *file, uint32_t image, unsigned kinds,
		int (*take)(struct error *err, void *context, const struct image_part *part),
		void *context)
{
	AUTO(array_free) extent_list extents = { 0 };
	GElf_Ehdr header;

	if (!gelf_getehdr(file->elf, &header))
		return error_set(err, "%s: %s", file->name, elf_errmsg(-1));
	if (list_extents(err, file, &header, &extents) < 0)
		return -1;
	merge_extents(file, kinds, &extents);
	ARRAY_EACH(extent, &extents) {
		uint64_t most = extent->kind == IMAGE_PART_DEBUG ? DEBUG_PART_SIZE : ELF_PAGE_SIZE;
		uint64_t end = extent->offset + extent->size;

		/* Parts end where pages do, so that one page needs one part. */
		for (uint64_t offset = extent->offset, size; offset < end; offset += size) {
			struct image_part part = { .image = image,
						   .kind = extent->kind,
						   .offset = offset };

			size = min_u64(most - offset % most, end - offset);
			part.data = blob_plain(elf_fetch_within(file, file->bytes, offset, size));
			if (take(err, context, &part) < 0)
				return -1;
		}
	}
	return 0;
}

int image_part_write(struct error *err, struct output *out, const struct image_part *part,
		     int level)
{
	struct part_header header = { part->image, part->kind, part->offset, part->data.size, 0 };
	AUTO(buffer_free) struct buffer frame = { 0 };

	if (!part->data.compressed && blob_compress(err, part->data, level, &frame) < 0)
		return -1;
	chunk_write(out, CHUNK_IMAGE_DATA, SPAN_OF(header),
		    part->data.compressed ? part->data.bytes : buffer_span(&frame));
	return output_check(err, out);
}

bool image_part_parse(struct span payload, struct image_part *ret)
{
	struct cursor cursor = cursor_over(payload);
	struct part_header header;

	cursor_read(&cursor, &header, sizeof(header));
	*ret = (struct image_part){ .image = header.image,
				    .kind = header.kind,
				    .offset = header.offset,
				    .data = { cursor_rest(&cursor), header.size, true } };
	return !cursor.overrun && header.size <= CHUNK_SIZE_LIMIT &&
	       header.offset <= IMAGE_SIZE_LIMIT;
}

struct part_file {
	atomic_size_t references;
	int fd;
};

int part_file_create(struct error *err, int fd, struct part_file **ret)
{
	AUTO(close_fd) int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (own < 0)
		return error_errno(err, "cannot keep the input open");
	*ret = malloc(sizeof(**ret));
	if (!*ret)
		return error_memory(err);
	**ret = (struct part_file){ 1, take_fd(&own) };
	return 0;
}

void part_file_release(struct part_file *file)
{
	if (!file || --file->references)
		return;
	close(file->fd);
	free(file);
}

int image_parts_add(struct error *err, struct image_parts *parts, const struct image_part *part)
{
	AUTO(free_memory) uint8_t *bytes = part->file ? NULL : malloc(part->data.bytes.size + 1);
	struct image_part kept = *part;

	kept.data.bytes.data = bytes;
	if ((!bytes && !part->file) || ARRAY_PUSH(err, &parts->parts, kept) < 0)
		return error_memory(err);
	if (part->file)
		part->file->references++;
	else
		memcpy(TAKE(bytes), part->data.bytes.data, part->data.bytes.size);
	parts->kinds |= part->kind;
	return 0;
}

int image_part_read(struct error *err, struct image_part *part, struct buffer *room)
{
	if (part->data.bytes.data)
		return 0;
	room->size = 0;
	uint8_t *bytes = buffer_reserve(room, part->data.bytes.size);

	if (!bytes)
		return error_memory(err);
	if (!file_read_at(part->file->fd, bytes, part->data.bytes.size, part->position))
		return error_errno(err,
				   "cannot read its code again; was the file changed meanwhile?");
	part->data.bytes.data = bytes;
	return 0;
}

void image_parts_free(struct image_parts *parts)
{
	ARRAY_EACH(part, &parts->parts) {
		free((void *)part->data.bytes.data);
		part_file_release(part->file);
	}
	array_free(&parts->parts);
	parts->kinds = 0;
}
