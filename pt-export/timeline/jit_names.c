#include "pt-export/timeline/jit_names.h"

#include "common/jit/v8_marks.h"

/* 0 for a name that is not V8's. */
static size_t v8_prefix_length(const char *name)
{
	static const char *const prefixes[] = { "JS:", "Script:", "Eval:", "Function:",
						"LazyCompile:" };

	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (starts_with(name, prefixes[i]))
			return strlen(prefixes[i]);
	return 0;
}

const char *jit_name_split_tier(const char *name, struct buffer *plain)
{
	size_t prefix = v8_prefix_length(name);

	if (!prefix)
		return NULL;
	struct cursor rest =
		cursor_over((struct span){ (const uint8_t *)name + prefix, strlen(name + prefix) });
	const char *tier = v8_marks_take(&rest).tier;

	if (tier)
		buffer_printf(plain, "%.*s%s", (int)prefix, name, (const char *)rest.position);
	return tier;
}

bool jit_name_is(const char *name, const char *pattern)
{
	size_t prefix = v8_prefix_length(name), length = strlen(pattern);
	const char *space = strchr(name, ' '), *end = strchr(name, '(');

	if (!length || !space)
		return false;
	if (prefix)
		return starts_with(name + prefix, pattern) && name[prefix + length] == ' ';
	/* A Java method has its result's type first, and its class before a dot. */
	if (!end || end < space || (size_t)(end - space) <= length ||
	    !memchr(space, '.', (size_t)(end - space)))
		return false;

	const char *start = end - length;

	return memcmp(start, pattern, length) == 0 && strchr(" .$", start[-1]);
}
