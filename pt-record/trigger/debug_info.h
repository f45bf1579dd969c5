/* The DWARF of a traced file, from the file itself or from its debug file on this host. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "common/elf/resolver.h"

/* NULL if there is none. */
struct elf_file *debug_file_find(const struct elf_file *file, enum wanted_content content);

/* A zeroed one has no DWARF. */
struct debug_info {
	Dwarf *dwarf; /* or NULL */
	uint64_t budget; /* roughly, the bytes that it may read for one question */
	bool is_incomplete; /* some DWARF was skipped because of the budget */

	struct elf_file *own_file, *shared_file;
	Dwarf *shared; /* what dwz has moved out */
};

int debug_info_open(struct error *err, const struct elf_file *file, uint64_t budget,
		    struct debug_info *ret);
void debug_info_close(struct debug_info *info);

/* Finds the function whose code has this link-time address. */
bool debug_info_function_at(const struct debug_info *info, uint64_t address, Dwarf_Die *ret);

/* Is given a function or an inlined call, and the function around it, or NULL. Returns 0, or -1 to
 * fail. */
typedef int function_visitor(struct error *err, void *context, Dwarf_Die *entry, Dwarf_Die *within);

/* Visits as many entries as the budget allows, starting with the unit that has code at
 * `address`. */
int debug_info_visit(struct error *err, struct debug_info *info, uint64_t address,
		     function_visitor *visit, void *context);

/* These look in the entry's abstract origin and its declaration too. NULL if there is none. */
const char *entry_symbol(Dwarf_Die *entry);
bool entry_reference(Dwarf_Die *entry, unsigned attribute, Dwarf_Die *ret);
