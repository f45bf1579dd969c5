#include "pt-export/filters/jit_frames.h"

static bool is_jit(const struct labels *labels, const struct label *label)
{
	return label->kind == LABEL_FUNCTION &&
	       strcmp(labels_text(labels, label->object), "[jit]") == 0;
}

static bool has_hotspot(const struct labels *labels)
{
	ARRAY_EACH(label, &labels->by_id)
		if (starts_with(path_last_part(labels_text(labels, label->object)), "libjvm.so") ||
		    (is_jit(labels, label) &&
		     strcmp(labels_text(labels, label->name), "Interpreter") == 0))
			return true;
	return false;
}

/* Only its name tells a stub from the program. V8 marks its stubs. HotSpot has a hundred kinds, but
 * none has the punctuation of a method's name. Its interpreter stands for the methods that it runs.
 */
static bool is_stub(const char *name, bool is_hotspot)
{
	static const char *const prefixes[] = { "Builtin:", "BytecodeHandler:", "Handler:", "Stub:",
						"[jit]+0x" };

	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (starts_with(name, prefixes[i]))
			return true;
	return is_hotspot && !strpbrk(name, ".:;") && strcmp(name, "Interpreter") != 0;
}

int jit_frames_find(struct error *err, name_set *names, const struct labels *labels)
{
	bool is_hotspot = has_hotspot(labels), found = false;

	if (ARRAY_EXTEND(err, names, labels_text_limit(labels)) < 0)
		return -1;
	ARRAY_EACH(label, &labels->by_id)
		if (is_jit(labels, label) && !is_stub(labels_text(labels, label->name), is_hotspot))
			found = names->items[label->name] = true;
	if (found)
		return 0;
	return error_set(err,
			 "--only-jit leaves nothing: the trace has no named JIT code. Have the "
			 "runtime write a perf map, as python -X perf and node "
			 "--perf-basic-prof do");
}
