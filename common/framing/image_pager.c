#include "common/framing/image_pager.h"

#include <assert.h>
#include <pthread.h>
#include <sys/mman.h>

#include "common/util/cursor.h"
#include "common/util/sort.h"
#include "common/util/units.h"

/* A part, and the bytes that it fills: those that no part before it has. Parts overlap where
 * padding was kept, and in damaged input; bytes that have been read must never change. */
struct placed_part {
	uint64_t end, start; /* `end` is first, because parts are searched by it */
	struct image_part part;
	bool is_loaded;
};

struct image_pager {
	struct elf_pager pager;
	pthread_mutex_t lock;
	uint8_t *image;
	char *name;
	ARRAY(struct placed_part) parts; /* by offset */
	struct buffer stored;
};

static void pager_destroy(struct elf_pager *base)
{
	struct image_pager *pager = (struct image_pager *)base;

	pthread_mutex_destroy(&pager->lock);
	array_free(&pager->parts);
	buffer_free(&pager->stored);
	free(pager->name);
	free(base->has_page);
	free(pager);
}

static int load_part(struct error *err, struct image_pager *pager, const struct placed_part *placed)
{
	AUTO(buffer_free) struct buffer plain = { 0 };
	uint64_t size = placed->end - placed->start, lead = placed->start % (4 * KIB);
	uint8_t *into = pager->image + placed->start;
	struct image_part part = placed->part;

	if (image_part_read(err, &part, &pager->stored) < 0)
		return -1;
	/* A fault for each small page would cost as much as decompressing it. */
	madvise(into - lead, lead + size, MADV_POPULATE_WRITE);
	if (size == part.data.size)
		return blob_expand_into(err, part.data, into);
	if (blob_append(err, part.data, &plain) < 0)
		return -1;
	memcpy(into, plain.data + plain.size - size, size);
	return 0;
}

static void load_page(struct elf_pager *base, uint64_t page)
{
	struct image_pager *pager = (struct image_pager *)base;
	struct error err;

	pthread_mutex_lock(&pager->lock);
	for (size_t i = ARRAY_COUNT_UP_TO(&pager->parts, page * ELF_PAGE_SIZE);
	     i < pager->parts.count && pager->parts.items[i].start < (page + 1) * ELF_PAGE_SIZE;
	     i++) {
		struct placed_part *placed = &pager->parts.items[i];

		if (!placed->is_loaded && load_part(&err, pager, placed) < 0) {
			memset(pager->image + placed->start, 0, placed->end - placed->start);
			if (err.status == EXIT_DAMAGED)
				error_damaged(&err, "the embedded copy of %s is corrupt",
					      pager->name);
			if (!base->failed)
				base->failure = err;
			base->failed = true;
		}
		placed->is_loaded = true;
	}
	base->has_page[page] = true;
	pthread_mutex_unlock(&pager->lock);
}

static int compare_parts(const void *a, const void *b)
{
	const struct placed_part *left = a, *right = b;

	return compare_u64(left->start, right->start) ?: compare_u64(right->end, left->end);
}

static int place_parts(struct error *err, struct image_pager *pager,
		       const struct image_parts *parts, unsigned kinds, uint64_t size)
{
	uint64_t filled = 0;
	size_t kept = 0;

	ARRAY_EACH(part, &parts->parts) {
		struct placed_part placed = { part->offset + part->data.size, part->offset,
					      .part = *part };

		if (!(part->kind & kinds))
			continue;
		if (placed.end > size)
			return error_damaged(err, "the embedded copy of %s is corrupt",
					     pager->name);
		if (ARRAY_PUSH(err, &pager->parts, placed) < 0)
			return -1;
	}
	ARRAY_SORT(&pager->parts, compare_parts);
	ARRAY_EACH(placed, &pager->parts) {
		placed->start = max_u64(placed->start, filled);
		if (placed->start >= placed->end)
			continue;
		filled = placed->end;
		pager->parts.items[kept++] = *placed;
	}
	pager->parts.count = kept;
	return 0;
}

static int pager_create(struct error *err, const struct image_parts *parts, unsigned kinds,
			uint64_t size, const char *name, struct image_pager **ret)
{
	struct image_pager *pager = calloc(1, sizeof(*pager));

	if (!pager)
		return error_memory(err);
	pthread_mutex_init(&pager->lock, NULL);
	pager->pager.load_page = load_page;
	pager->pager.destroy = pager_destroy;
	pager->pager.has_page = calloc(size / ELF_PAGE_SIZE + 1, sizeof(*pager->pager.has_page));
	pager->name = strdup(name);
	if ((pager->name && pager->pager.has_page ? place_parts(err, pager, parts, kinds, size)
						  : error_memory(err)) < 0) {
		pager_destroy(&pager->pager);
		return -1;
	}
	*ret = pager;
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

		if ((image_section_kind(file, &section) & kinds) || type.overrun)
			continue;
		section.header.sh_type = SHT_NOBITS;
		section.header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
		gelf_update_shdr(section.handle, &section.header);
		memcpy((void *)type.position, &section.header.sh_type, sizeof(Elf64_Word));
	}
}

int image_parts_open(struct error *err, const struct image_parts *parts, unsigned kinds,
		     uint64_t size, const char *name, struct elf_file **ret)
{
	struct image_pager *pager;

	if (!size || size > IMAGE_SIZE_LIMIT)
		return error_damaged(err, "%s is said to hold %s; the limit is %s", name,
				     format_size(size).text, format_size(IMAGE_SIZE_LIMIT).text);
	if (pager_create(err, parts, kinds, size, name, &pager) < 0)
		return -1;
	pager->image = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (pager->image == MAP_FAILED) {
		error_errno(err, "no room for the %s of %s", format_size(size).text, name);
		pager_destroy(&pager->pager);
		return -1;
	}
	madvise(pager->image, size, MADV_NOHUGEPAGE);
	if (elf_file_from_pages(err, pager->image, size, &pager->pager, name, ret) < 0)
		return -1;
	mark_absent_sections(*ret, kinds & parts->kinds);
	return 0;
}

int image_parts_assemble(struct error *err, const struct image_parts *parts, unsigned kinds,
			 uint64_t size, const char *name, struct elf_file **ret)
{
	AUTO(elf_file_closep) struct elf_file *file = NULL;

	if (image_parts_open(err, parts, kinds, size, name, &file) < 0)
		return -1;
	elf_fetch(file, file->bytes);
	if (elf_check_pages(err, file) < 0)
		return -1;
	assert(file->pager);
	pager_destroy(TAKE(file->pager));
	*ret = TAKE(file);
	return 0;
}
