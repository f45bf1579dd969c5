/* Some functions' names for a message: "a", "a and b", "a, b, c and 7 more". */
#pragma once

#include "common/util/buffer.h"
#include "common/util/hash.h"

/* A zeroed one is empty. */
struct name_list {
	struct intern names;
	struct buffer text;
};

/* Adds the readable name of the symbol, unless it is there. */
int name_list_add(struct error *err, struct name_list *list, const char *symbol);
/* The text is valid until the list is used again. */
const char *name_list_text(struct name_list *list);
void name_list_free(struct name_list *list);

static inline size_t name_list_count(const struct name_list *list)
{
	return list->names.keys.count;
}
