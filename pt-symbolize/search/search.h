/* Finds the files that hold an object's symbols or DWARF, and refuses those of another build. */
#pragma once

#include "common/elf/elf_file.h"
#include "common/util/hash.h"
#include "pt-symbolize/search/debuginfod.h"
#include "pt-symbolize/settings.h"

/* Set `settings` and zero the rest. */
struct search {
	const struct settings *settings;
	struct intern refused_paths; /* so that each is reported once */
	struct debuginfod debuginfod;
};

struct wanted_file {
	const char *path; /* of the object, as the traced process saw it */
	struct build_id build_id;
	const char *link; /* the name in .gnu_debuglink, or NULL */
	uint32_t link_checksum;
	bool skips_object; /* the object itself has nothing new */
	bool needs_dwarf; /* else a symbol table */
};

void search_deinit(struct search *search);

/* Fills `link` from the object, which must outlive `wanted`. */
void wanted_file_read_link(struct wanted_file *wanted, const struct elf_file *object);

/* These leave `*ret` NULL if there is no such file. */
int search_disk(struct error *err, struct search *search, const struct wanted_file *wanted,
		struct elf_file **ret);
int search_servers(struct error *err, struct search *search, const struct wanted_file *wanted,
		   struct elf_file **ret);

bool has_dwarf(const struct elf_file *file);
