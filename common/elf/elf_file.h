/* An ELF file, on disk or in memory. */
#pragma once

#include <gelf.h>
#include <stdatomic.h>

#include "common/util/array.h"

struct build_id {
	uint8_t size;
	uint8_t bytes[31];
};

struct build_id_text {
	char text[64];
};

struct build_id_text build_id_format(const struct build_id *id);
/* perf pads short ids with zeros, which this allows for. False if either is empty. */
bool build_id_equal(const struct build_id *a, const struct build_id *b);

#define ELF_PAGE_SIZE (16 * KIB)

/* Supplies the bytes of a file that is decompressed page by page, from any thread. */
struct elf_pager {
	atomic_bool *has_page;
	void (*load_page)(struct elf_pager *pager, uint64_t page);
	void (*destroy)(struct elf_pager *pager);
	atomic_bool failed; /* if set, some page has zeros in place of its bytes */
	struct error failure;
};

/* Distinguishes a file on disk from every other, and from itself after a change. It has no
 * padding. */
struct file_version {
	uint64_t device, inode, size;
	uint64_t change_time; /* 0 if the version is not known */
};

struct elf_file {
	char *name;
	struct span bytes; /* the whole file; with a pager, valid only where they were fetched */
	struct elf_pager *pager; /* or NULL */
	Elf *elf; /* libelf is not safe to share between threads */
	bool is_32_bit;
	struct build_id build_id;
	struct file_version version;
	ARRAY(GElf_Phdr) segments; /* all program headers */
};

struct elf_section {
	const char *name;
	Elf_Scn *handle;
	GElf_Shdr header;
	struct span bytes; /* as stored; empty for NOBITS, or if they lie outside the file */
};

int elf_file_open(struct error *err, const char *path, struct elf_file **ret);
/* Leaves `fd` open. */
int elf_file_from_fd(struct error *err, int fd, const char *name, struct elf_file **ret);
/* Opens a mapping that the pager fills. Takes ownership of both the mapping and the pager. */
int elf_file_from_pages(struct error *err, void *mapping, size_t size, struct elf_pager *pager,
			const char *name, struct elf_file **ret);
int elf_file_from_copy(struct error *err, struct span bytes, const char *name,
		       struct elf_file **ret);
void elf_file_close(struct elf_file *file);
DEFINE_CLEANUP(struct elf_file *, elf_file_close)

/* True only if both were opened from one file on disk, which did not change in between. */
bool elf_is_same_file(const struct elf_file *a, const struct elf_file *b);

/* With a pager, loads the pages that hold these bytes of the file. Returns the bytes. */
static inline struct span elf_fetch(const struct elf_file *file, struct span bytes)
{
	uint64_t offset = (uintptr_t)bytes.data - (uintptr_t)file->bytes.data;

	for (uint64_t page = offset / ELF_PAGE_SIZE;
	     file->pager && bytes.size && page * ELF_PAGE_SIZE < offset + bytes.size; page++) {
		if (unlikely(!file->pager->has_page[page]))
			file->pager->load_page(file->pager, page);
	}
	return bytes;
}

/* elf_fetch for the `size` bytes at `offset` within `bytes`, or as many as there are. */
struct span elf_fetch_within(const struct elf_file *file, struct span bytes, uint64_t offset,
			     uint64_t size);
/* elf_fetch for a string that is known to end inside the file. */
const char *elf_fetch_string(const struct elf_file *file, const char *text);
/* Fails if a page could not be loaded. */
int elf_check_pages(struct error *err, const struct elf_file *file);

/* Start with a zeroed section. Its bytes are not fetched. */
bool elf_next_section(const struct elf_file *file, struct elf_section *section);
/* Both also return false if the section has no bytes in this file. Only elf_find_section fetches
 * the bytes. */
bool elf_locate_section(const struct elf_file *file, const char *name, struct elf_section *ret);
bool elf_find_section(const struct elf_file *file, const char *name, struct elf_section *ret);

/* Between file offsets and link-time addresses, through the PT_LOAD headers. */
bool elf_offset_to_address(const struct elf_file *file, uint64_t offset, uint64_t *ret);
bool elf_address_to_offset(const struct elf_file *file, uint64_t address, uint64_t *ret);
bool elf_has_code_at(const struct elf_file *file, uint64_t address);
/* How many bytes there are from a link-time address to the end of its segment; 0 if it is in none.
 */
uint64_t elf_segment_left(const struct elf_file *file, uint64_t address);
/* Up to `size` of those bytes, fetched. */
struct span elf_bytes_at(const struct elf_file *file, uint64_t address, uint64_t size);
