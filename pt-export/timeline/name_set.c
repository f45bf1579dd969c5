#include "pt-export/timeline/name_set.h"

#include <fnmatch.h>

#include "common/elf/demangle.h"
#include "common/util/text.h"
#include "pt-export/timeline/jit_names.h"
#include "pt-export/timeline/namesakes.h"

typedef bool name_test(const char *name, const char *pattern);

static bool is_function(const char *name, const char *pattern)
{
	static const char *const additions[] = {
		"(", ".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm.", ".specialized."
	};

	if (!starts_with(name, pattern))
		return false;

	const char *rest = name + strlen(pattern);

	for (size_t i = 0; i < COUNT_OF(additions); i++)
		if (starts_with(rest, additions[i]))
			return true;
	return !*rest;
}

static bool fits_glob(const char *name, const char *pattern)
{
	return strpbrk(pattern, "*?") && fnmatch(pattern, name, 0) == 0;
}

static bool is_object(const char *path, const char *pattern)
{
	const char *name = strchr(pattern, '/') ? path : path_last_part(path);
	size_t length = strlen(pattern);

	return (strncmp(name, pattern, length) == 0 && (!name[length] || name[length] == '.')) ||
	       fits_glob(name, pattern);
}

static int add_matches(struct error *err, name_set *set, const struct labels *labels,
		       name_test *test, const char *pattern)
{
	bool found = false;

	if (ARRAY_EXTEND(err, set, labels_text_limit(labels)) < 0)
		return -1;
	for (uint32_t id = 1; id < labels_limit(labels); id++) {
		const struct label *label = labels_get(labels, id);
		uint32_t text = test == is_object ? label->object : label->name;

		if (text && label->kind < LABEL_BRANCH && test(labels_text(labels, text), pattern))
			found = set->items[text] = true;
	}
	return found;
}

/* Matches a function's plain name, or its name with the mark of any tier. */
static int add_jit_functions(struct error *err, name_set *set, const struct labels *labels,
			     const char *pattern)
{
	AUTO(buffer_free) struct buffer plain = { 0 };

	if (!jit_name_split_tier(pattern, &plain))
		return add_matches(err, set, labels, jit_name_is, pattern);
	if (buffer_check(err, &plain) < 0)
		return -1;
	return add_matches(err, set, labels, is_function, buffer_text(&plain))
		       ?: add_matches(err, set, labels, fits_glob, buffer_text(&plain));
}

static int add_functions(struct error *err, name_set *set, const struct labels *labels,
			 const char *pattern)
{
	static const enum demangle_style styles[] = { DEMANGLE_NONE, DEMANGLE_FULL,
						      DEMANGLE_SHORT };

	for (size_t i = 0; i < COUNT_OF(styles); i++) {
		AUTO(buffer_free) struct buffer name = { 0 };

		demangle(&name, pattern, styles[i]);

		int found = add_matches(err, set, labels, is_function, buffer_text(&name));

		if (found || buffer_check(err, &name) < 0)
			return found ? found : -1;
	}
	return add_jit_functions(err, set, labels, pattern)
		       ?: add_matches(err, set, labels, fits_glob, pattern);
}

/* NAME@WHERE picks among the functions of one name. */
static int add_located_functions(struct error *err, name_set *set, const struct labels *labels,
				 const char *pattern)
{
	const char *at = strrchr(pattern, '@');
	int found = add_functions(err, set, labels, pattern);

	if (found || !at)
		return found;
	AUTO(array_free) name_set all = { 0 };
	AUTO(free_memory) char *name = strndup(pattern, (size_t)(at - pattern));

	if ((name ? add_functions(err, &all, labels, name) : error_memory(err)) < 0)
		return -1;
	for (uint32_t id = 1; id < all.count; id++) {
		if (all.items[id] && namesakes_origin_has(labels, id, at + 1))
			found = set->items[id] = true;
	}
	return found;
}

static int add_objects(struct error *err, name_set *set, const struct labels *labels,
		       const char *pattern)
{
	return add_matches(err, set, labels, is_object, pattern);
}

/* Takes the pattern as a view prints names, and if that finds nothing, as the name's own bytes. */
static int add_as_printed(struct error *err, name_set *set, const struct labels *labels,
			  typeof(add_objects) *add, const char *pattern)
{
	AUTO(buffer_free) struct buffer plain = { 0 };

	unescape_text(&plain, pattern);

	int found = add(err, set, labels, buffer_text(&plain));

	if (buffer_check(err, &plain) < 0)
		return -1;
	return found || plain.size == strlen(pattern) ? found : add(err, set, labels, pattern);
}

int name_set_add_functions(struct error *err, name_set *set, const struct labels *labels,
			   const char *pattern)
{
	return add_as_printed(err, set, labels, add_located_functions, pattern);
}

int name_set_add_objects(struct error *err, name_set *set, const struct labels *labels,
			 const char *pattern)
{
	return add_as_printed(err, set, labels, add_objects, pattern);
}

int name_set_require(struct error *err, name_set *set, const struct labels *labels,
		     const char *pattern)
{
	struct suggestions close = { .wanted = pattern };
	int found = name_set_add_functions(err, set, labels, pattern);

	if (found)
		return found < 0 ? -1 : 0;
	for (uint32_t id = 1; id < labels_limit(labels); id++)
		if (labels_get(labels, id)->kind < LABEL_BRANCH)
			suggestions_offer(&close, labels_name(labels, id));
	error_set(err, "the trace has no call of '%s'", pattern);
	if (!close.count)
		return error_append(err, "; --format report lists its functions, and "
					 "pt-symbolize --inline adds those that were inlined");
	return suggestions_append(err, &close);
}
