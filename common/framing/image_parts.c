#include "common/framing/image_parts.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "common/util/cursor.h"
#include "common/util/units.h"

#define PART_SIZE MIB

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

/* 0 for a section that is never kept. */
static unsigned section_kind(const struct elf_file *file, const struct elf_section *section)
{
	struct elf_section go_mark;

	if (is_needed_for_names(section))
		return IMAGE_PART_NAMES;
	/* An external linker merges Go's table of functions into this one. */
	if (strcmp(section->name, ".data.rel.ro") == 0 &&
	    elf_find_section(file, ".go.buildinfo", &go_mark))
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
						section_kind(file, &section) }) < 0)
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
		for (uint64_t done = 0; done < extent->size; done += PART_SIZE) {
			struct image_part part = { .image = image,
						   .kind = extent->kind,
						   .offset = extent->offset + done };

			part.data = blob_plain(
				(struct span){ file->bytes.data + part.offset,
					       min_u64(PART_SIZE, extent->size - done) });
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
	*ret = (struct image_part){ header.image,
				    header.kind,
				    header.offset,
				    { cursor_rest(&cursor), header.size, true } };
	return !cursor.overrun && header.size <= CHUNK_SIZE_LIMIT &&
	       header.offset <= IMAGE_SIZE_LIMIT;
}

int image_parts_add(struct error *err, struct image_parts *parts, const struct image_part *part)
{
	AUTO(free_memory) uint8_t *bytes = malloc(part->data.bytes.size + 1);
	struct image_part copy = *part;

	copy.data.bytes.data = bytes;
	if (!bytes || ARRAY_PUSH(err, &parts->parts, copy) < 0)
		return error_memory(err);
	memcpy(TAKE(bytes), part->data.bytes.data, part->data.bytes.size);
	parts->kinds |= part->kind;
	return 0;
}

/* Marks missing sections NOBITS, or a reader would take the zeros there for their content. */
static void mark_absent_sections(struct elf_file *file, unsigned kinds)
{
	GElf_Ehdr header;

	if (!gelf_getehdr(file->elf, &header))
		return;
	for (struct elf_section section = { 0 }; elf_next_section(file, &section);) {
		/* The type stands at the same place in both classes of section header. */
		struct cursor type = cursor_within(
			file->bytes,
			header.e_shoff + elf_ndxscn(section.handle) * header.e_shentsize +
				offsetof(Elf64_Shdr, sh_type),
			sizeof(Elf64_Word));

		if ((section_kind(file, &section) & kinds) || type.overrun)
			continue;
		section.header.sh_type = SHT_NOBITS;
		section.header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
		gelf_update_shdr(section.handle, &section.header);
		memcpy((void *)type.position, &section.header.sh_type, sizeof(Elf64_Word));
	}
}

static uint64_t size_of_kinds(const struct image_parts *parts, unsigned kinds)
{
	uint64_t total = 0;

	ARRAY_EACH(part, &parts->parts)
		total += part->kind & kinds ? part->data.size : 0;
	return total;
}

/* The parts of one kind, for threads to share out. */
struct expansion {
	const struct image_parts *parts;
	unsigned kind;
	uint8_t *image;
	uint64_t image_size;
	atomic_size_t next;
	atomic_bool failed;
};

static bool expand_part(const struct expansion *work, const struct image_part *part)
{
	uint64_t lead = part->offset % (4 * KIB);

	if (part->offset + part->data.size > work->image_size)
		return false;
	/* A fault for each small page would cost as much as decompressing it. */
	madvise(work->image + part->offset - lead, lead + part->data.size, MADV_POPULATE_WRITE);
	return blob_expand(part->data, work->image + part->offset);
}

static void *expand_parts(void *expansion)
{
	struct expansion *work = expansion;

	for (size_t i; !work->failed && (i = work->next++) < work->parts->parts.count;) {
		const struct image_part *part = &work->parts->parts.items[i];

		if ((part->kind & work->kind) && !expand_part(work, part))
			work->failed = true;
	}
	return NULL;
}

/* Threads may share out only parts that do not overlap, since zstd reads back what it has
 * written. Damaged input can hold parts that do. */
static bool follow_each_other(const struct image_parts *parts, unsigned kind)
{
	uint64_t end = 0;

	ARRAY_EACH(part, &parts->parts) {
		if (!(part->kind & kind))
			continue;
		if (part->offset < end)
			return false;
		end = part->offset + part->data.size;
	}
	return true;
}

static bool expand_kind(struct expansion *work)
{
	pthread_t helpers[15];
	size_t wanted = min_u64(work->parts->thread_count,
				size_of_kinds(work->parts, work->kind) / PART_SIZE + 1);
	size_t count = 0;

	if (!follow_each_other(work->parts, work->kind))
		wanted = 1;
	while (count + 1 < wanted && count < COUNT_OF(helpers) &&
	       pthread_create(&helpers[count], NULL, expand_parts, work) == 0)
		count++;
	expand_parts(work);
	while (count)
		pthread_join(helpers[--count], NULL);
	return !work->failed;
}

int image_parts_assemble(struct error *err, const struct image_parts *parts, unsigned kinds,
			 uint64_t size, const char *name, struct elf_file **ret)
{
	if (!size || size > IMAGE_SIZE_LIMIT)
		return error_damaged(err, "%s is said to hold %s; the limit is %s", name,
				     format_size(size).text, format_size(IMAGE_SIZE_LIMIT).text);
	uint8_t *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (bytes == MAP_FAILED)
		return error_errno(err, "no room for the %s of %s", format_size(size).text, name);
	if (size_of_kinds(parts, kinds) >= max_u64(MIB, size / 16))
		madvise(bytes, size, MADV_HUGEPAGE);
	for (unsigned kind = 1; kind && kind <= kinds; kind *= 2) {
		if ((kinds & kind) &&
		    !expand_kind(&(struct expansion){ parts, kind, bytes, .image_size = size })) {
			munmap(bytes, size);
			return error_damaged(err, "the embedded copy of %s is corrupt", name);
		}
	}
	if (elf_file_from_mapping(err, bytes, size, name, ret) < 0)
		return -1;
	mark_absent_sections(*ret, kinds & parts->kinds);
	return 0;
}

void image_parts_free(struct image_parts *parts)
{
	ARRAY_EACH(part, &parts->parts)
		free((void *)part->data.bytes.data);
	array_free(&parts->parts);
	parts->kinds = 0;
}
