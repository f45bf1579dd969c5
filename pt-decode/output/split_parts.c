#include "pt-decode/output/split_parts.h"

#include "common/elf/symbols.h"

/* Whether the suffix marks a whole function, which others may call too: a clone, a renamed static
 * or a coroutine body. */
static bool names_own_function(const char *suffix)
{
	static const char *const marks[] = { ".constprop.",   ".isra.",	 ".part.",
					     ".lto_priv.",    ".llvm.",	 ".__uniq.",
					     ".specialized.", ".resume", ".destroy",
					     ".cleanup",      ".actor" };

	for (size_t i = 0; i < COUNT_OF(marks); i++) {
		if (strstr(suffix, marks[i]))
			return true;
	}
	return false;
}

/* A part may jump to another part of the same parent. */
static size_t parent_name_length(const struct map *parts, const struct code_function *function)
{
	const char *name = function->elf_symbol;

	if (function->flags & FUNCTION_COLD)
		return symbol_cold_parent_length(name) ?: strcspn(name, ".");
	return map_get(parts, (uintptr_t)function) ?: strlen(name);
}

int split_parts_note_edge(struct error *err, struct map *parts, const struct edge_key *key)
{
	const struct code_function *from = key->from.function, *to = key->to.function;

	if ((key->kind != EVENT_JUMP && key->kind != EVENT_TAKEN && key->kind != EVENT_NOT_TAKEN) ||
	    !from || !to || key->from.image != key->to.image || !from->elf_symbol || !to->is_local)
		return 0;
	size_t length = parent_name_length(parts, from);

	if (!length || strncmp(from->elf_symbol, to->elf_symbol, length) != 0 ||
	    to->elf_symbol[length] != '.' || names_own_function(to->elf_symbol + length))
		return 0;
	return map_put(err, parts, (uintptr_t)to, length);
}
