#include "pt-record/trigger/name_list.h"

#include "common/elf/demangle.h"

#define MOST_SHOWN 3

int name_list_add(struct error *err, struct name_list *list, const char *symbol)
{
	uint32_t id;

	list->text.size = 0;
	demangle(&list->text, symbol, DEMANGLE_SHORT);
	if (buffer_check(err, &list->text) < 0)
		return -1;
	return intern_add(err, &list->names, buffer_text(&list->text), list->text.size, &id) < 0
		       ? -1
		       : 0;
}

const char *name_list_text(struct name_list *list)
{
	size_t count = name_list_count(list);

	list->text.size = 0;
	for (uint32_t id = 1; id <= min_u64(count, MOST_SHOWN); id++) {
		if (id > 1)
			buffer_printf(&list->text, id == count ? " and " : ", ");
		buffer_printf(&list->text, "%s", (const char *)intern_key(&list->names, id));
	}
	if (count > MOST_SHOWN)
		buffer_printf(&list->text, " and %zu more", count - MOST_SHOWN);
	return buffer_text(&list->text);
}

void name_list_free(struct name_list *list)
{
	intern_free(&list->names);
	buffer_free(&list->text);
}
