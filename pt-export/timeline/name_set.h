/* The names that a user means by a FUNCTION or an OBJECT on the command line. */
#pragma once

#include "pt-export/timeline/labels.h"

/* Indexed by text id. Zero it to start, and free it with array_free. */
typedef ARRAY(bool) name_set;

/* A pattern is a name, a symbol, a name without its parameters or clone suffix, or else a glob;
 * @WHERE after it picks one of several functions of that name. Returns 1 if it matched, 0 if not,
 * or -1. */
int name_set_add_functions(struct error *err, name_set *set, const struct labels *labels,
			   const char *pattern);
/* A pattern is a path, a file name, the start of one up to a dot, or a glob. */
int name_set_add_objects(struct error *err, name_set *set, const struct labels *labels,
			 const char *pattern);
/* Adds functions, and fails with a list of similar names if the pattern matches none. */
int name_set_require(struct error *err, name_set *set, const struct labels *labels,
		     const char *pattern);

static inline bool name_set_has(const name_set *set, uint32_t text)
{
	return text < set->count && set->items[text];
}
