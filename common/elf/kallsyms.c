#include "common/elf/kallsyms.h"

#include "common/util/lines.h"

static struct span within_brackets(struct span field)
{
	if (field.size < 2 || field.data[0] != '[' || field.data[field.size - 1] != ']')
		return (struct span){ field.data, 0 };
	return (struct span){ field.data + 1, field.size - 2 };
}

bool kallsyms_next(struct cursor *text, struct kallsyms_entry *ret)
{
	struct cursor line;

	while (lines_next(text, &line)) {
		if (!line_take_hex(&line, &ret->address))
			continue;
		struct span type = line_take_field(&line);

		ret->name = line_take_field(&line);
		ret->module = within_brackets(line_take_field(&line));
		if (type.size == 1 && ret->name.size) {
			ret->type = (char)type.data[0];
			return true;
		}
	}
	return false;
}
