#include "pt-export/timeline/namesakes.h"

#include "pt-export/timeline/steps.h"

/* A key of labels.definitions. A key with `definition` 0 says that the build already uses the id
 * `name`. */
struct definition_key {
	uint64_t build;
	uint32_t name, definition;
};

static uint32_t add_formatted(struct labels *labels, struct buffer *text)
{
	uint32_t id = labels_add_text(labels, buffer_text(text));

	labels->failed |= text->failed;
	text->size = 0;
	return id;
}

static struct namesake describe(struct labels *labels, struct function_origin origin)
{
	AUTO(buffer_free) struct buffer text = { 0 };
	const char *at = strrchr(origin.definition, '@') ?: origin.definition;
	int file_length = (int)(at - origin.definition);
	struct namesake described = { .object = labels_add_text(labels,
								path_last_part(origin.path)) };

	buffer_printf(&text, "%.*s", file_length, origin.definition);
	described.file = add_formatted(labels, &text);
	buffer_printf(&text, "%s+%s%s%.*s", path_last_part(origin.path), at + (*at == '@'),
		      file_length ? "," : "", file_length, origin.definition);
	described.origin = add_formatted(labels, &text);
	return described;
}

/* Finds the first of the name's ids that may stand for this function, preferring one in an object
 * of the same name; or 0. Sets `last` to the last id examined. */
static uint32_t find_counterpart(const struct labels *labels, const struct map *taken,
				 uint32_t first, uint64_t build, const struct namesake *wanted,
				 uint32_t *last)
{
	uint32_t found = 0;

	for (uint32_t id = first; id; id = labels->namesakes.items[id].next) {
		const struct namesake *known = &labels->namesakes.items[id];
		struct definition_key claim = { build, id, 0 };

		*last = id;
		if (map_get(taken, id) ||
		    intern_find(&labels->definitions, &claim, sizeof(claim)) ||
		    (known->file && wanted->file && known->file != wanted->file))
			continue;
		if (known->object == wanted->object)
			return id;
		found = found ?: id;
	}
	return found;
}

/* Adds a new id for the same text. The key is made unique by the id of the last namesake, which
 * follows the text's terminator. */
static int add_copy_of_name(struct error *err, struct labels *labels, uint32_t last, uint32_t *ret)
{
	AUTO(buffer_free) struct buffer key = { 0 };

	buffer_append_string(&key, labels_text(labels, last));
	buffer_append(&key, &last, sizeof(last));
	if (buffer_check(err, &key) < 0 ||
	    intern_add(err, &labels->texts, key.data, key.size, ret) < 0 ||
	    *ret > STEP_PAYLOAD_MAX || ARRAY_EXTEND(err, &labels->namesakes, (size_t)*ret + 1) < 0)
		return -1;
	struct namesake *previous = &labels->namesakes.items[last];

	previous->next = *ret;
	previous->first = previous->first ?: last;
	labels->namesakes.items[*ret].first = previous->first;
	return 0;
}

static int choose_id(struct error *err, struct labels *labels, const struct map *taken,
		     uint32_t first, struct function_origin origin, uint32_t *ret)
{
	struct namesake described = describe(labels, origin);
	uint32_t last = first, ignored;

	if (ARRAY_EXTEND(err, &labels->namesakes, (size_t)first + 1) < 0)
		return -1;
	*ret = find_counterpart(labels, taken, first, origin.build, &described, &last);
	if (!*ret && add_copy_of_name(err, labels, last, ret) < 0)
		return -1;
	struct namesake *chosen = &labels->namesakes.items[*ret];
	struct definition_key claim = { origin.build, *ret, 0 };

	described.next = chosen->next;
	described.first = chosen->first;
	if (!chosen->origin)
		*chosen = described;
	return intern_add(err, &labels->definitions, &claim, sizeof(claim), &ignored);
}

uint32_t namesakes_add(struct labels *labels, struct map *taken, const char *name,
		       struct function_origin origin)
{
	struct definition_key key = { origin.build, labels_add_text(labels, name),
				      labels_add_text(labels, origin.definition) };
	struct error ignored;
	uint32_t number, id;

	if (!key.name || !key.definition)
		return key.name;
	int result = intern_add(&ignored, &labels->definitions, &key, sizeof(key), &number);

	id = result == 0 ? (uint32_t)map_get(&labels->name_by_definition, number) : 0;
	if (result < 0 ||
	    (!id && (choose_id(&ignored, labels, taken, key.name, origin, &id) < 0 ||
		     map_put(&ignored, &labels->name_by_definition, number, id) < 0)) ||
	    map_put(&ignored, taken, id, true) < 0) {
		labels->failed = true;
		return 0;
	}
	return id;
}

uint32_t namesakes_origin(const struct labels *labels, uint32_t name)
{
	return name < labels->namesakes.count && labels->namesakes.items[name].first
		       ? labels->namesakes.items[name].origin
		       : 0;
}

bool namesakes_origin_has(const struct labels *labels, uint32_t name, const char *word)
{
	if (name >= labels->namesakes.count || !*word)
		return false;
	const struct namesake *known = &labels->namesakes.items[name];
	const char *origin = labels_text(labels, known->origin);

	return (starts_with(origin, word) && strchr(",+", origin[strlen(word)])) ||
	       strcmp(labels_text(labels, known->file), word) == 0;
}
