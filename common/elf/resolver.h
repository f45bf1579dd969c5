/* Finds on this host the ELF file that holds an object's code, symbols or DWARF, by the object's
 * path and build id, and refuses a file of another build. */
#pragma once

#include "common/elf/elf_file.h"

enum wanted_content {
	WANTS_CODE,
	WANTS_SYMBOLS,
	WANTS_DWARF,
};

struct wanted_file {
	enum wanted_content content;
	const char *path; /* of the object, as the traced process saw it */
	struct build_id build_id;
	const char *link; /* the name in .gnu_debuglink, or NULL */
	uint32_t link_checksum;
	bool skips_object; /* the file at `path` has nothing new, so do not try it */
};

/* Where to look, besides the usual places. It may be all zeros. */
struct resolver {
	const char *symfs; /* a copy of the traced host's root */
	const char *const *debug_folders;
	size_t debug_folder_count;
	/* Called for each file that exists but cannot be used. */
	void (*on_refusal)(void *context, const char *path, const struct error *why);
	void *context;
};

/* Fills `link` from the object, which must outlive `wanted`. */
void wanted_file_read_link(struct wanted_file *wanted, const struct elf_file *object);

/* NULL if there is no such file; `why_not` then says what was found instead. */
struct elf_file *resolver_find(const struct resolver *resolver, const struct wanted_file *wanted,
			       struct error *why_not);
/* Like resolver_find, but tries only one candidate, such as a download. */
struct elf_file *resolver_try(const struct resolver *resolver, const struct wanted_file *wanted,
			      const char *path);
/* resolver_find for code. `symfs` may be NULL. */
int local_image_open(struct error *err, const char *path, const struct build_id *build_id,
		     const char *symfs, struct elf_file **ret);

bool has_dwarf(const struct elf_file *file);
