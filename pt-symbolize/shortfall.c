#include "pt-symbolize/shortfall.h"

#include "common/util/notice.h"

#define MOST_OBJECTS_LISTED 12
#define DEBUG_FILE_ADVICE "install debug packages, give --debug-dir DIR, or set DEBUGINFOD_URLS"

int shortfall_note(struct error *err, struct intern *objects, const char *path)
{
	const char *name = path_last_part(path);
	uint32_t id;

	/* The vDSO's own helpers have no symbols that a user could install. */
	if (strcmp(name, "[vdso]") == 0)
		return 0;
	return intern_add(err, objects, name, strlen(name), &id) < 0 ? -1 : 0;
}

int shortfall_note_nameless(struct error *err, struct shortfall *shortfall, uint32_t image_kind,
			    const char *path)
{
	if (image_kind != IMAGE_ELF && image_kind != IMAGE_JIT && image_kind != IMAGE_KERNEL)
		return 0;
	size_t count_before = shortfall->nameless.keys.count;

	if (shortfall_note(err, &shortfall->nameless, path) < 0)
		return -1;
	if (shortfall->nameless.keys.count > count_before)
		shortfall->nameless_kinds |= 1U << image_kind;
	return 0;
}

static void list_objects(struct buffer *message, const char *heading, const struct intern *objects)
{
	size_t count = objects->keys.count;

	if (count)
		buffer_printf(message, "%s%s", message->size ? "; " : "", heading);
	for (size_t id = 1; id <= min_u64(count, MOST_OBJECTS_LISTED); id++)
		buffer_printf(message, "%s %s", id > 1 ? "," : "",
			      (const char *)intern_key(objects, id));
	if (count > MOST_OBJECTS_LISTED)
		buffer_printf(message, " and %zu more", count - MOST_OBJECTS_LISTED);
}

void shortfall_report(const struct shortfall *shortfall)
{
	AUTO(buffer_free) struct buffer message = { 0 };

	list_objects(&message, "some functions have no name in", &shortfall->nameless);
	list_objects(&message, "there is no DWARF for", &shortfall->without_dwarf);
	if ((shortfall->nameless_kinds & 1U << IMAGE_ELF) || shortfall->without_dwarf.keys.count)
		buffer_printf(&message, "; " DEBUG_FILE_ADVICE);
	if (shortfall->without_dwarf.keys.count)
		buffer_printf(
			&message,
			"; for your own code, build with -g and keep the file, or record with --embed full");
	if (shortfall->nameless_kinds & 1U << IMAGE_JIT)
		buffer_printf(&message, "; have the JIT write a perf map or a jitdump file");
	if (shortfall->nameless_kinds & 1U << IMAGE_KERNEL)
		buffer_printf(&message,
			      "; for the kernel, record as a user who may read /proc/kallsyms");
	if (message.size)
		notice("%s", buffer_text(&message));
}

void shortfall_deinit(struct shortfall *shortfall)
{
	intern_free(&shortfall->nameless);
	intern_free(&shortfall->without_dwarf);
}
