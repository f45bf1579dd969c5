/* The symbols of one file, and the choice of a name for an address. */
#pragma once

#include "common/elf/symbols.h"
#include "common/ptev/events.h"
#include "common/util/hash.h"

/* Zero it, then load `symbols`. */
struct symbol_table {
	symbol_list symbols;
	/* An index by name, made once searches have shown that it pays. It holds positions + 1. */
	size_t name_searches;
	struct map last_by_hash;
	ARRAY(size_t) earlier_with_hash;
};

struct address_range {
	uint64_t first, last;
};

#define ALL_ADDRESSES ((struct address_range){ 0, UINT64_MAX })

void symbol_table_deinit(struct symbol_table *table);

/* The symbol that covers `address`, choosing the most public of its aliases; or NULL. A symbol
 * without a size covers no more than the rest of `function`, and a local label inside `function`
 * gives way to the symbol at its start. Narrows `alike`, which contains the address, to the
 * addresses that would give the same answer. */
const struct symbol *symbol_table_at(const struct symbol_table *table, uint64_t address,
				     const struct function *function, struct address_range *alike);

/* Finds the function whose name is the first `length` bytes of `part`'s name: the one from the same
 * source file, or else the only one. Gives NULL if there is none, or more than one. */
int symbol_table_parent(struct error *err, struct symbol_table *table, const struct symbol *part,
			size_t length, const struct symbol **ret);

/* The length of the name without its version (@GLIBC_2.2.5). */
size_t symbol_unversioned_length(const char *name);
