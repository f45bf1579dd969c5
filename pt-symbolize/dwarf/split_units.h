/* With -gsplit-dwarf, a program has only a skeleton of each unit. This finds the rest, in a package
 * (.dwp) or in the unit's .dwo file. The unit's id proves that either belongs to the program. */
#pragma once

#include "common/elf/resolver.h"
#include "pt-symbolize/dwarf/sections.h"

/* Set `skeletons`, `object_path` and `resolver`, and zero the rest. */
struct split_units {
	struct dwarf_file *skeletons;
	const char *object_path; /* as the traced process saw it */
	struct resolver resolver; /* for its folders */

	bool has_sought_packages;
	ARRAY(struct elf_file *) packages;
	char *blank_strings; /* see link_unit */
};

void split_units_deinit(struct split_units *split);

/* Gives the root of the skeleton's split unit. Returns 1, or 0 if it was not found, or -1. */
int split_units_find(struct error *err, struct split_units *split, Dwarf_Die *skeleton,
		     Dwarf_Die *ret);
