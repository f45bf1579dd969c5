/* One ELF image of a stream, and the files that name its code. Each is opened only when an
 * address needs it. */
#pragma once

#include "common/framing/image_parts.h"
#include "common/ptev/catalog.h"
#include "pt-symbolize/dwarf/debug_info.h"
#include "pt-symbolize/search/search.h"
#include "pt-symbolize/symbols/plt.h"
#include "pt-symbolize/symbols/symbol_table.h"

/* In the order in which they are tried. */
enum symbol_source {
	SYMBOLS_IN_STREAM,
	SYMBOLS_ON_DISK,
	SYMBOLS_IN_MINI_DEBUG,
	SYMBOLS_ON_SERVERS,
	SYMBOL_SOURCE_COUNT
};

/* Zero it to start, and call object_describe before asking anything. */
struct object {
	struct search *search;
	struct wanted_file identity;
	uint64_t size;
	struct image_parts parts;

	struct {
		struct elf_file *file; /* or NULL */
		struct symbol_table table;
	} sources[SYMBOL_SOURCE_COUNT];
	size_t sources_tried;
	struct plt plt;
	/* For each function that has no symbol itself: the first of its pieces that was seen. */
	struct map orphans;

	bool dwarf_tried;
	struct debug_info *debug_info;
};

struct object_symbol {
	const char *name; /* NULL if there is none; it lives as long as the object */
	bool is_stub; /* `name` is that of the PLT entry's target */
	/* For a part whose parent has no symbol: the length without the suffix. Else 0. */
	size_t name_length;
	uint32_t flags; /* PLACE_COLD or PLACE_OUTLINED; then `name` is the parent's */
	const struct symbol
		*definition; /* the same for all parts and clones of a function; or NULL */
	struct address_range alike; /* the other addresses in the function that have this answer */
};

void object_describe(struct object *object, struct search *search, const struct catalog *catalog,
		     const struct image *image);
void object_deinit(struct object *object);

/* `joins_clones` gives a clone its original's definition. It is for names that do not show the
 * difference. */
int object_find_symbol(struct error *err, struct object *object, uint64_t address,
		       const struct function *function, bool joins_clones,
		       struct object_symbol *ret);
/* Leaves `*ret` NULL if no DWARF can be found. */
int object_debug_info(struct error *err, struct object *object, struct debug_info **ret);
