#include "common/elf/elf_file.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/arch/architecture.h"
#include "common/io/files.h"
#include "common/util/cursor.h"
#include "common/util/timespec.h"

struct build_id_text build_id_format(const struct build_id *id)
{
	struct build_id_text result = { "" };

	for (size_t i = 0; i < min_u64(id->size, sizeof(id->bytes)); i++)
		snprintf(result.text + 2 * i, 3, "%02x", id->bytes[i]);
	return result;
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	for (size_t i = 0; i < sizeof(a->bytes); i++) {
		if ((i < a->size ? a->bytes[i] : 0) != (i < b->size ? b->bytes[i] : 0))
			return false;
	}
	return a->size && b->size;
}

struct span elf_fetch_within(const struct elf_file *file, struct span bytes, uint64_t offset,
			     uint64_t size)
{
	struct cursor rest = cursor_over(bytes);

	cursor_take(&rest, offset);
	return elf_fetch(file, cursor_span(&rest, min_u64(size, cursor_left(&rest))));
}

const char *elf_fetch_string(const struct elf_file *file, const char *text)
{
	if (!file->pager)
		return text;
	for (uint64_t offset = (uint64_t)((const uint8_t *)text - file->bytes.data);;) {
		struct span piece = elf_fetch_within(file, file->bytes, offset,
						     ELF_PAGE_SIZE - offset % ELF_PAGE_SIZE);

		if (!piece.size || memchr(piece.data, 0, piece.size))
			return text;
		offset += piece.size;
	}
}

int elf_check_pages(struct error *err, const struct elf_file *file)
{
	if (!file->pager || !file->pager->failed)
		return 0;
	*err = file->pager->failure;
	return -1;
}

/* libelf reads the tables of segments and sections as it opens the file. */
static void fetch_headers(const struct elf_file *file)
{
	struct cursor start = cursor_over(
			      elf_fetch_within(file, file->bytes, 0, sizeof(Elf64_Ehdr))),
		      again = start;
	Elf32_Ehdr narrow;
	Elf64_Ehdr wide;

	cursor_read(&start, &wide, sizeof(wide));
	cursor_read(&again, &narrow, sizeof(narrow));
	if (narrow.e_ident[EI_CLASS] == ELFCLASS32)
		wide = (Elf64_Ehdr){ .e_phoff = narrow.e_phoff,
				     .e_phnum = narrow.e_phnum,
				     .e_shoff = narrow.e_shoff,
				     .e_shnum = narrow.e_shnum };
	/* A count that is too large for its field is kept in the first section header. In that
	 * case, fetch to the end of the file. */
	elf_fetch_within(file, file->bytes, wide.e_phoff,
			 wide.e_phnum == PN_XNUM ? UINT64_MAX : wide.e_phnum * sizeof(Elf64_Phdr));
	if (wide.e_shoff)
		elf_fetch_within(file, file->bytes, wide.e_shoff,
				 wide.e_shnum * sizeof(Elf64_Shdr) ?: UINT64_MAX);
}

static void find_build_id(struct elf_file *file, uint64_t offset, uint64_t size)
{
	struct cursor notes = cursor_within(file->bytes, offset, size);

	elf_fetch(file, (struct span){ notes.position, cursor_left(&notes) });
	while (!file->build_id.size && cursor_left(&notes)) {
		Elf32_Nhdr header;

		cursor_read(&notes, &header, sizeof(header));
		struct span owner =
			cursor_span(&notes, (header.n_namesz + UINT64_C(3)) & ~UINT64_C(3));
		struct span value = cursor_span(&notes, header.n_descsz);

		if (header.n_type == NT_GNU_BUILD_ID && owner.size == 4 && value.size &&
		    memcmp(owner.data, "GNU", 4) == 0) {
			file->build_id.size =
				(uint8_t)min_u64(value.size, sizeof(file->build_id.bytes));
			memcpy(file->build_id.bytes, value.data, file->build_id.size);
		}
		cursor_take(&notes, -header.n_descsz & 3);
	}
}

static int read_headers(struct error *err, struct elf_file *file)
{
	size_t count = 0, names = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(file->elf, &names);
	if (gelf_getshdr(elf_getscn(file->elf, names), &header))
		elf_fetch_within(file, file->bytes, header.sh_offset, header.sh_size);
	elf_getphdrnum(file->elf, &count);
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr segment;

		if (!gelf_getphdr(file->elf, (int)i, &segment))
			break;
		if (ARRAY_PUSH(err, &file->segments, segment) < 0)
			return -1;
	}
	/* Sections first: in a separate debug file the program headers' offsets are stale. */
	for (struct elf_section section = { 0 }; elf_next_section(file, &section);) {
		if (section.header.sh_type == SHT_NOTE)
			find_build_id(file, section.header.sh_offset, section.header.sh_size);
	}
	ARRAY_EACH(segment, &file->segments) {
		if (segment->p_type == PT_NOTE)
			find_build_id(file, segment->p_offset, segment->p_filesz);
	}
	return 0;
}

int elf_file_from_pages(struct error *err, void *mapping, size_t size, struct elf_pager *pager,
			const char *name, struct elf_file **ret)
{
	AUTO(elf_file_closep) struct elf_file *file = calloc(1, sizeof(*file));
	GElf_Ehdr header;

	if (!file) {
		if (pager)
			pager->destroy(pager);
		munmap(mapping, size);
		return error_memory(err);
	}
	file->bytes = (struct span){ mapping, size };
	file->pager = pager;
	file->name = strdup(name);
	if (!file->name)
		return error_memory(err);
	fetch_headers(file);
	if (elf_check_pages(err, file) < 0)
		return -1;
	elf_version(EV_CURRENT);
	errno = 0;
	file->elf = elf_memory(mapping, size);
	if (!file->elf && errno == ENOMEM)
		return error_memory(err);
	if (!file->elf || elf_kind(file->elf) != ELF_K_ELF || !gelf_getehdr(file->elf, &header))
		return error_set(err, "%s is not an ELF file", name);
	const char *architecture = architecture_of_elf(header.e_machine);

	if (!architecture_is_x86(architecture))
		return error_set(err, "%s is not an x86 file: its architecture is %s", name,
				 architecture);
	if (header.e_ident[EI_DATA] != ELFDATA2LSB)
		return error_set(err, "%s is not an x86 file: it is big-endian", name);
	file->is_32_bit = header.e_ident[EI_CLASS] == ELFCLASS32;
	if (read_headers(err, file) < 0)
		return -1;
	*ret = TAKE(file);
	return 0;
}

/* Takes ownership of a private, writable mmap, even on failure. */
static int open_mapping(struct error *err, void *mapping, size_t size, const char *name,
			struct elf_file **ret)
{
	return elf_file_from_pages(err, mapping, size, NULL, name, ret);
}

/* Uses the ctime because, unlike the mtime, no program can set it. But two changes in one tick of
 * the file system's clock share a ctime, so the ctime of a file that has just changed proves
 * nothing. */
static struct file_version version_of(const struct stat *status, struct timespec now)
{
	uint64_t changed = timespec_ns(status->st_ctim);
	uint64_t tick = status->st_ctim.tv_nsec ? NS_PER_SECOND / 50 : 2 * NS_PER_SECOND;

	return (struct file_version){ status->st_dev, status->st_ino, (uint64_t)status->st_size,
				      changed + tick < timespec_ns(now) ? changed : 0 };
}

bool elf_is_same_file(const struct elf_file *a, const struct elf_file *b)
{
	return a->version.change_time && memcmp(&a->version, &b->version, sizeof(a->version)) == 0;
}

int elf_file_from_fd(struct error *err, int fd, const char *name, struct elf_file **ret)
{
	struct timespec now;
	struct stat status;

	clock_gettime(CLOCK_REALTIME, &now);
	if (fstat(fd, &status) < 0)
		return error_errno(err, "%s", name);
	if (status.st_size < (off_t)sizeof(Elf32_Ehdr))
		return error_set(err, "%s is not an ELF file", name);
	/* Writable, because libelf updates headers in place when it inflates a section. */
	void *mapping = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_NORESERVE, fd, 0);

	if (mapping == MAP_FAILED)
		return error_errno(err, "cannot map %s", name);
	if (open_mapping(err, mapping, (size_t)status.st_size, name, ret) < 0)
		return -1;
	(*ret)->version = version_of(&status, now);
	return 0;
}

int elf_file_open(struct error *err, const char *path, struct elf_file **ret)
{
	AUTO(close_fd) int fd = file_open_regular(err, path);

	return fd < 0 ? -1 : elf_file_from_fd(err, fd, path, ret);
}

int elf_file_from_copy(struct error *err, struct span bytes, const char *name,
		       struct elf_file **ret)
{
	if (!bytes.size)
		return error_set(err, "%s is not an ELF file", name);
	void *mapping =
		mmap(NULL, bytes.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (mapping == MAP_FAILED)
		return error_memory(err);
	memcpy(mapping, bytes.data, bytes.size);
	return open_mapping(err, mapping, bytes.size, name, ret);
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	if (file->pager)
		file->pager->destroy(file->pager);
	munmap((void *)file->bytes.data, file->bytes.size);
	array_free(&file->segments);
	free(file->name);
	free(file);
}

bool elf_next_section(const struct elf_file *file, struct elf_section *section)
{
	size_t names = 0;

	section->handle = elf_nextscn(file->elf, section->handle);
	if (!section->handle || !gelf_getshdr(section->handle, &section->header))
		return false;
	elf_getshdrstrndx(file->elf, &names);
	section->name = elf_strptr(file->elf, names, section->header.sh_name) ?: "";
	struct cursor bytes =
		cursor_within(file->bytes, section->header.sh_offset, section->header.sh_size);

	section->bytes =
		section->header.sh_type == SHT_NOBITS ? (struct span){ 0 } : cursor_rest(&bytes);
	return true;
}

bool elf_locate_section(const struct elf_file *file, const char *name, struct elf_section *ret)
{
	for (*ret = (struct elf_section){ 0 }; elf_next_section(file, ret);) {
		if (ret->bytes.size && strcmp(ret->name, name) == 0)
			return true;
	}
	return false;
}

bool elf_find_section(const struct elf_file *file, const char *name, struct elf_section *ret)
{
	return elf_locate_section(file, name, ret) && elf_fetch(file, ret->bytes).size;
}

bool elf_offset_to_address(const struct elf_file *file, uint64_t offset, uint64_t *ret)
{
	ARRAY_EACH(segment, &file->segments) {
		if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
			*ret = segment->p_vaddr + (offset - segment->p_offset);
			return true;
		}
	}
	return false;
}

static const GElf_Phdr *segment_at(const struct elf_file *file, uint64_t address)
{
	ARRAY_EACH(segment, &file->segments) {
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

bool elf_address_to_offset(const struct elf_file *file, uint64_t address, uint64_t *ret)
{
	const GElf_Phdr *segment = segment_at(file, address);

	if (segment)
		*ret = segment->p_offset + (address - segment->p_vaddr);
	return segment != NULL;
}

bool elf_has_code_at(const struct elf_file *file, uint64_t address)
{
	const GElf_Phdr *segment = segment_at(file, address);

	return segment && (segment->p_flags & PF_X);
}

static struct span rest_of_segment(const struct elf_file *file, uint64_t address)
{
	const GElf_Phdr *segment = segment_at(file, address);

	if (!segment)
		return (struct span){ 0 };
	struct cursor bytes = cursor_within(file->bytes, segment->p_offset, segment->p_filesz);

	cursor_take(&bytes, address - segment->p_vaddr);
	return cursor_rest(&bytes);
}

uint64_t elf_segment_left(const struct elf_file *file, uint64_t address)
{
	return rest_of_segment(file, address).size;
}

struct span elf_bytes_at(const struct elf_file *file, uint64_t address, uint64_t size)
{
	return elf_fetch_within(file, rest_of_segment(file, address), 0, size);
}
