/* An ELF file, on disk or in memory. */
#pragma once

#include <gelf.h>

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

struct elf_file {
	char *name;
	struct span bytes; /* the whole file */
	Elf *elf; /* libelf is not safe to share between threads */
	bool is_32_bit;
	struct build_id build_id;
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
/* Takes over a private, writable mmap, on failure too. */
int elf_file_from_mapping(struct error *err, void *mapping, size_t size, const char *name,
			  struct elf_file **ret);
int elf_file_from_copy(struct error *err, struct span bytes, const char *name,
		       struct elf_file **ret);
void elf_file_close(struct elf_file *file);
DEFINE_CLEANUP(struct elf_file *, elf_file_close)

/* Start with a zeroed section. */
bool elf_next_section(const struct elf_file *file, struct elf_section *section);
/* False too if the section has no bytes in this file. */
bool elf_find_section(const struct elf_file *file, const char *name, struct elf_section *ret);

/* Between file offsets and link-time addresses, through the PT_LOAD headers. */
bool elf_offset_to_address(const struct elf_file *file, uint64_t offset, uint64_t *ret);
bool elf_address_to_offset(const struct elf_file *file, uint64_t address, uint64_t *ret);
bool elf_has_code_at(const struct elf_file *file, uint64_t address);
/* From a link-time address to the end of its segment; empty if it is in none. */
struct span elf_bytes_at(const struct elf_file *file, uint64_t address);
