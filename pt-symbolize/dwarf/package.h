/* A DWARF package (.dwp) holds the .dwo files of a whole program (DWARF 5, section 7.3.5, and GNU's
 * version 2 of the index). libdw 0.188 reads only .dwo files, so each unit is made into one again.
 */
#pragma once

#include "common/elf/elf_file.h"
#include "common/util/buffer.h"

/* Appends the .dwo file of the unit with that id. Returns false if the package has no such unit. */
bool package_extract_unit(const struct elf_file *package, uint64_t unit_id, struct buffer *dwo);
