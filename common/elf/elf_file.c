#include "common/elf/elf_file.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/io/files.h"
#include "common/util/cursor.h"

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

static void find_build_id(struct elf_file *file, uint64_t offset, uint64_t size)
{
	struct cursor notes = cursor_within(file->bytes, offset, size);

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
	size_t count = 0;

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

int elf_file_from_mapping(struct error *err, void *mapping, size_t size, const char *name,
			  struct elf_file **ret)
{
	AUTO(elf_file_closep) struct elf_file *file = calloc(1, sizeof(*file));
	GElf_Ehdr header;

	if (!file) {
		munmap(mapping, size);
		return error_memory(err);
	}
	file->bytes = (struct span){ mapping, size };
	file->name = strdup(name);
	if (!file->name)
		return error_memory(err);
	elf_version(EV_CURRENT);
	file->elf = elf_memory(mapping, size);
	if (!file->elf || elf_kind(file->elf) != ELF_K_ELF || !gelf_getehdr(file->elf, &header))
		return error_set(err, "%s is not an ELF file", name);
	if (header.e_ident[EI_DATA] != ELFDATA2LSB)
		return error_set(err, "%s is not an x86 file", name);
	file->is_32_bit = header.e_ident[EI_CLASS] == ELFCLASS32;
	if (read_headers(err, file) < 0)
		return -1;
	*ret = TAKE(file);
	return 0;
}

int elf_file_from_fd(struct error *err, int fd, const char *name, struct elf_file **ret)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return error_errno(err, "%s", name);
	if (status.st_size < (off_t)sizeof(Elf32_Ehdr))
		return error_set(err, "%s is not an ELF file", name);
	/* Writable, because libelf updates headers in place when it inflates a section. */
	void *mapping = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_NORESERVE, fd, 0);

	if (mapping == MAP_FAILED)
		return error_errno(err, "cannot map %s", name);
	return elf_file_from_mapping(err, mapping, (size_t)status.st_size, name, ret);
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
	return elf_file_from_mapping(err, mapping, bytes.size, name, ret);
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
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

bool elf_find_section(const struct elf_file *file, const char *name, struct elf_section *ret)
{
	for (*ret = (struct elf_section){ 0 }; elf_next_section(file, ret);) {
		if (ret->bytes.size && strcmp(ret->name, name) == 0)
			return true;
	}
	return false;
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

struct span elf_bytes_at(const struct elf_file *file, uint64_t address)
{
	const GElf_Phdr *segment = segment_at(file, address);

	if (!segment)
		return (struct span){ 0 };
	struct cursor bytes = cursor_within(file->bytes, segment->p_offset, segment->p_filesz);

	cursor_take(&bytes, address - segment->p_vaddr);
	return cursor_rest(&bytes);
}
