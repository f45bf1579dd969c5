/* Source lines and inlined calls from DWARF. A unit is read when an address first falls in it. */
#pragma once

#include "common/elf/resolver.h"
#include "common/util/buffer.h"
#include "pt-symbolize/dwarf/scope.h"

struct debug_info;

/* Takes ownership of both files; `supplement` may be NULL. Leaves `*ret` NULL if the DWARF is
 * unusable. Split DWARF is sought near `object_path` and in the resolver's folders, which must stay
 * valid. */
int debug_info_open(struct error *err, struct elf_file *file, struct elf_file *supplement,
		    const char *object_path, struct resolver resolver, struct debug_info **ret);
void debug_info_close(struct debug_info *info);
DEFINE_CLEANUP(struct debug_info *, debug_info_close)

struct source_position debug_info_line(struct debug_info *info, uint64_t address);
/* Replaces the list's contents with the scopes around `address`. */
int debug_info_scopes(struct error *err, struct debug_info *info, uint64_t address,
		      scope_list *scopes);
