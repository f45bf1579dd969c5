#include "pt-export/timeline/labels.h"

#include "pt-export/timeline/steps.h"

void labels_free(struct labels *labels)
{
	intern_free(&labels->texts);
	intern_free(&labels->entries);
	array_free(&labels->by_id);
	array_free(&labels->namesakes);
	intern_free(&labels->definitions);
	map_free(&labels->name_by_definition);
}

static uint32_t add_key(struct labels *labels, struct intern *table, const void *key, size_t size)
{
	struct error ignored;
	uint32_t id;

	if (intern_add(&ignored, table, key, size, &id) >= 0 && id <= STEP_PAYLOAD_MAX)
		return id;
	labels->failed = true;
	return 0;
}

uint32_t labels_add_text(struct labels *labels, const char *text)
{
	return *text ? add_key(labels, &labels->texts, text, strlen(text)) : 0;
}

uint32_t labels_add(struct labels *labels, struct label label)
{
	struct error ignored;
	uint32_t id = add_key(labels, &labels->entries, &label, sizeof(label));

	if (id >= labels->by_id.count)
		labels->have_hotspot |= ends_with(labels_text(labels, label.object), "libjvm.so") ||
					strcmp(labels_text(labels, label.name), "Interpreter") == 0;
	if (ARRAY_EXTEND(&ignored, &labels->by_id, (size_t)id + 1) < 0) {
		labels->failed = true;
		return 0;
	}
	labels->by_id.items[id] = label;
	labels->have_lines |= label.file || label.call_file;
	return id;
}

uint32_t labels_add_flags(struct labels *labels, uint32_t id, uint32_t flags)
{
	if (!id || !(flags & ~labels_get(labels, id)->flags))
		return id;

	struct label label = *labels_get(labels, id);

	label.flags |= flags;
	return labels_add(labels, label);
}

const char *call_flag_name(unsigned bit)
{
	static const char *const names[CALL_FLAG_COUNT] = {
		"inferred",  "unfinished", "gap",     "tail-call", "inlined", "signal",
		"unwound",   "parked",	   "resumed", "aborted",   "clipped", "blocked",
		"preempted", "sampled",	   "timed",   "uncertain",
	};

	return names[bit];
}

const char *label_detail_key(const struct label *label)
{
	if (label->kind == LABEL_FUNCTION)
		return "tier";
	return label->kind == LABEL_SYSCALL ? "syscall" : "cause";
}

void append_word(struct buffer *list, const char *word)
{
	if (list->size)
		buffer_append(list, ",", 1);
	buffer_append(list, word, strlen(word));
}

void labels_describe(const struct labels *labels, uint32_t id, uint32_t flags, struct buffer *list)
{
	const struct label *label = labels_get(labels, id);

	for (; flags; flags &= flags - 1)
		append_word(list, call_flag_name(__builtin_ctz(flags)));
	if (label->detail) {
		append_word(list, label_detail_key(label));
		buffer_printf(list, "=%s", labels_text(labels, label->detail));
	}
}
