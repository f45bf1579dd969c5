/* Source lines and inlined calls from DWARF. A unit is read when an address first falls in it. */
#pragma once

#include "common/elf/resolver.h"
#include "common/util/buffer.h"

struct debug_info;

/* Its strings live as long as the debug information. */
struct source_position {
	const char *folder; /* to put before `file`, or NULL */
	const char *file; /* NULL if unknown */
	uint32_t line;
};

/* A real function, or one inlined copy of a function. */
struct scope {
	uint64_t key; /* tells the scopes of all open files apart */
	const char *name; /* mangled if the language mangles; NULL if unknown */
	struct source_position position; /* of the inlined call, or of the function's definition */
};

/* Innermost first. The last one is the real function. */
typedef ARRAY(struct scope) scope_list;

/* Takes over both files; `supplement` may be NULL. Leaves `*ret` NULL if the DWARF is unusable.
 * Split DWARF is sought near `object_path` and in the resolver's folders, which must stay valid. */
int debug_info_open(struct error *err, struct elf_file *file, struct elf_file *supplement,
		    const char *object_path, struct resolver resolver, struct debug_info **ret);
void debug_info_close(struct debug_info *info);
DEFINE_CLEANUP(struct debug_info *, debug_info_close)

struct source_position debug_info_line(struct debug_info *info, uint64_t address);
/* Replaces the list's contents with the scopes around `address`. */
int debug_info_scopes(struct error *err, struct debug_info *info, uint64_t address,
		      scope_list *scopes);
