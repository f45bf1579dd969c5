/* What the unwind tables say about a file's functions. They survive stripping. */
#pragma once

#include "common/elf/elf_file.h"

struct unwind_entry {
	uint64_t start, size;
	uint64_t exception_table; /* a link address, or 0 */
	bool starts_in_frame; /* entered with a frame already built, as only a cold part is */
	uint32_t id,
		next_id; /* of this FDE and the one after it in .eh_frame: their offsets plus one */
};

struct listed_fde {
	uint64_t start, offset;
};

/* The FDEs in order of address. The linker's index in .eh_frame_hdr has them so, and is read in
 * place; a file without one has them all listed and sorted at the start. */
struct unwind_table {
	const struct elf_file *file;
	struct span frames, index; /* not fetched */
	uint64_t frames_address, index_base;
	ARRAY(struct listed_fde) listed;
	size_t count;
	/* Finding one function looks up its neighbours many times, so searches cache their results
	 * here. */
	size_t last_count;
	struct recent_entry {
		size_t count; /* the entry's index plus one */
		struct unwind_entry entry;
	} recent[4];
};

int unwind_table_init(struct error *err, struct unwind_table *table, const struct elf_file *file);
void unwind_table_deinit(struct unwind_table *table);

/* How many entries start at or before `address`. */
size_t unwind_count_up_to(struct unwind_table *table, uint64_t address);
uint64_t unwind_start(const struct unwind_table *table, size_t index);
/* The last entry that starts at or before `address`. Its size is 0 if there is none. */
struct unwind_entry unwind_find(struct unwind_table *table, uint64_t address);

/* The link address where an exception lands that passes through the call at `call`, or 0. */
uint64_t unwind_landing_pad(const struct elf_file *file, uint64_t function_start,
			    uint64_t exception_table, uint64_t call);
