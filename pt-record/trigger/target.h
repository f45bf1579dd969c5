/* The place in the code that --trigger names. */
#pragma once

#include "pt-record/system/program_files.h"

typedef ARRAY(uint64_t) offset_list;

struct target {
	enum {
		TARGET_SYMBOL,
		TARGET_ADDRESS,
		TARGET_LINE
	} kind;
	char *name; /* as typed, without a prefix */
	char *symbol; /* the first that matched, or NULL */
	char *file; /* the source of a line, or the object of an address; else NULL */
	uint64_t number; /* the line, or the address */
	uint64_t object_inode; /* for an address that is a link-time one; 0 until it is known */
	uint64_t run_time_address; /* for any other; else 0 */
	bool found_at_start, was_mapped, is_indirect;
};

/* Reads the option, and looks for the place in the files that the program starts with. */
int target_create(struct error *err, const char *text, bool must_be_function,
		  const struct program_files *files, struct target **ret);
/* Adds the file offsets of the place in this file. */
int target_search(struct error *err, struct target *target, const struct elf_file *file,
		  uint64_t inode, offset_list *offsets);
void target_destroy(struct target *target);
