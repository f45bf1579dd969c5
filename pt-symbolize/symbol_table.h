/* The symbols of one file, and the choice of a name for an address. */
#pragma once

#include "common/events.h"
#include "common/symbols.h"

/* The symbol that covers `address`, the most public of its aliases; or NULL. One without a size
 * covers no more than the rest of `function`. */
const struct symbol *symbol_table_at(const symbol_list *symbols, uint64_t address,
				     const struct function *function);

/* The function that the cold part `cold` belongs to; NULL unless exactly one has that name. */
const struct symbol *symbol_table_parent(const symbol_list *symbols, const struct symbol *cold);

/* The length of the name without its version (@GLIBC_2.2.5). */
size_t symbol_unversioned_length(const char *name);
