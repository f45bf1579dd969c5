/* Recognises a part that was split from a function by how it is entered, whatever its suffix: a
 * function f jumps to a local symbol f.SUFFIX that has not run before. */
#pragma once

#include "pt-decode/code/edge_key.h"

/* `parts` maps each function found so far to the length of its parent's name. Call it for each new
 * edge whose target function is new too. */
int split_parts_note_edge(struct error *err, struct map *parts, const struct edge_key *key);

static inline bool split_parts_has(const struct map *parts, const struct code_function *function)
{
	return map_get(parts, (uintptr_t)function);
}
