/* Two functions of one name, such as statics of two source files, get two name ids with the same
 * text. Whatever sums or compares by name id thus keeps them apart.
 *
 * In another build a function has another address, but --diff must still find it. So a function
 * reuses the id of a namesake in an earlier stream, unless the two are known to differ. */
#pragma once

#include "pt-export/timeline/labels.h"

struct function_origin {
	uint64_t build; /* equal for the same file */
	const char *path;
	const char *definition; /* "FILE@ADDRESS", or the address alone */
};

/* The name id of that function. `taken` holds the ids of the current stream's functions. */
uint32_t namesakes_add(struct labels *labels, struct map *taken, const char *name,
		       struct function_origin origin);

/* One id for all the functions of that name, for views that can show nothing but names. */
static inline uint32_t namesakes_first(const struct labels *labels, uint32_t name)
{
	return name < labels->namesakes.count ? labels->namesakes.items[name].first ?: name : name;
}

/* A text such as "server+0x1139,log.c" that tells a function from its namesakes, or else 0. */
uint32_t namesakes_origin(const struct labels *labels, uint32_t name);
/* True if `word` is that text, or its object, its object and address, or its source file. */
bool namesakes_origin_has(const struct labels *labels, uint32_t name, const char *word);
