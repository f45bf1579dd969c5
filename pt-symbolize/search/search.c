#include "pt-symbolize/search/search.h"

#include <libdeflate.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/ptrec/local_files.h"
#include "common/util/cursor.h"
#include "common/util/notice.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

/* One walk through the places where a file may be. */
struct attempt {
	struct error *err;
	struct search *search;
	const struct wanted_file *wanted;
	struct build_id_text id;
	int folder_length; /* of the object's path, up to its name */
	struct elf_file *found;
	bool failed;
};

void search_deinit(struct search *search)
{
	intern_free(&search->refused_paths);
	debuginfod_deinit(&search->debuginfod);
}

void wanted_file_read_link(struct wanted_file *wanted, const struct elf_file *object)
{
	struct elf_section section;

	if (!elf_find_section(object, ".gnu_debuglink", &section))
		return;
	struct cursor cursor = cursor_over(section.bytes);
	const char *name = cursor_string(&cursor);

	cursor_take(&cursor, 3 - strlen(name) % 4);
	wanted->link_checksum = cursor_u32(&cursor);
	if (!cursor.overrun && *name)
		wanted->link = name;
}

bool has_dwarf(const struct elf_file *file)
{
	struct elf_section section;

	return elf_find_section(file, ".debug_info", &section) ||
	       elf_find_section(file, ".zdebug_info", &section);
}

static bool is_useful(const struct wanted_file *wanted, const struct elf_file *file)
{
	struct elf_section section;

	if (!wanted->needs_dwarf)
		return elf_find_section(file, ".symtab", &section);
	/* A file that dwz shares among several objects may hold strings alone. */
	return has_dwarf(file) || elf_find_section(file, ".debug_str", &section);
}

static bool is_same_build(const struct wanted_file *wanted, const struct elf_file *file,
			  struct error *why_not)
{
	if (wanted->build_id.size && file->build_id.size) {
		error_format(why_not, EXIT_FAILED, 0,
			     "%s: its build id is %s, but the code that ran had %s", file->name,
			     build_id_format(&file->build_id).text,
			     build_id_format(&wanted->build_id).text);
		return build_id_equal(&wanted->build_id, &file->build_id);
	}
	error_format(why_not, EXIT_FAILED, 0,
		     "%s: no build id or checksum shows that it belongs to the code that ran",
		     file->name);
	return wanted->link &&
	       libdeflate_crc32(0, file->bytes.data, file->bytes.size) == wanted->link_checksum;
}

static void refuse(struct attempt *attempt, const char *path, const struct error *why)
{
	uint32_t id;
	int is_new =
		intern_add(attempt->err, &attempt->search->refused_paths, path, strlen(path), &id);

	if (is_new < 0)
		attempt->failed = true;
	else if (is_new)
		notice("%s; the file is not used", why->message);
}

PRINTF_LIKE(2) static void try_path(struct attempt *attempt, const char *format, ...)
{
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	char path[PATH_MAX];
	struct stat status;
	struct error why_not;
	va_list arguments;

	if (attempt->found || attempt->failed)
		return;
	va_start(arguments, format);
	size_t length = vsnprintf(path, sizeof(path), format, arguments);

	va_end(arguments);
	if (length >= sizeof(path) || stat(path, &status) < 0 || S_ISDIR(status.st_mode))
		return;
	if (elf_file_open(&why_not, path, &file) < 0) {
		refuse(attempt, path, &why_not);
	} else if (is_useful(attempt->wanted, file)) {
		if (is_same_build(attempt->wanted, file, &why_not))
			attempt->found = TAKE(file);
		else
			refuse(attempt, path, &why_not);
	}
}

static void try_debug_folder(struct attempt *attempt, const char *root, const char *folder)
{
	const char *id = attempt->id.text, *path = attempt->wanted->path;
	const char *link = attempt->wanted->link;

	if (*id) {
		try_path(attempt, "%s%s/.build-id/%.2s/%s.debug", root, folder, id, id + 2);
		try_path(attempt, "%s%s/.build-id/%.2s/%s", root, folder, id, id + 2);
	}
	if (link) {
		try_path(attempt, "%s%s%.*s%s", root, folder, attempt->folder_length, path, link);
		try_path(attempt, "%s%s/%s", root, folder, link);
	}
	try_path(attempt, "%s%s%s.debug", root, folder, path);
	try_path(attempt, "%s%s%s", root, folder, path);
	try_path(attempt, "%s%s/%s.debug", root, folder, path_last_part(path));
	try_path(attempt, "%s%s/%s", root, folder, path_last_part(path));
}

static void try_root(struct attempt *attempt, const char *root, bool tries_object)
{
	const char *path = attempt->wanted->path, *link = attempt->wanted->link;

	if (tries_object && path[0] == '/')
		try_path(attempt, "%s%s", root, path);
	if (link && path[0] == '/') {
		try_path(attempt, "%s%.*s%s", root, attempt->folder_length, path, link);
		try_path(attempt, "%s%.*s.debug/%s", root, attempt->folder_length, path, link);
	}
	try_debug_folder(attempt, root, SYSTEM_DEBUG_FOLDER);
}

static void try_perf_cache(struct attempt *attempt, const char *leaf)
{
	char path[PATH_MAX];

	for (unsigned i = 0; perf_cache_path(&attempt->wanted->build_id, leaf, i, path); i++)
		try_path(attempt, "%s", path);
}

int search_disk(struct error *err, struct search *search, const struct wanted_file *wanted,
		struct elf_file **ret)
{
	struct attempt attempt = { .err = err, .search = search, .wanted = wanted };

	attempt.id = wanted->build_id.size ? build_id_format(&wanted->build_id) : attempt.id;
	attempt.folder_length = (int)(path_last_part(wanted->path) - wanted->path);
	ARRAY_EACH(folder, &search->settings->debug_folders)
		try_debug_folder(&attempt, "", *folder);
	if (search->settings->symfs)
		try_root(&attempt, search->settings->symfs, true);
	try_root(&attempt, "", !wanted->skips_object);
	try_perf_cache(&attempt, "debug");
	try_perf_cache(&attempt, "elf");
	*ret = attempt.found;
	return attempt.failed ? -1 : 0;
}

int search_servers(struct error *err, struct search *search, const struct wanted_file *wanted,
		   struct elf_file **ret)
{
	struct attempt attempt = { .err = err, .search = search, .wanted = wanted };
	AUTO(free_memory)
	char *path = debuginfod_fetch(&search->debuginfod, &wanted->build_id, wanted->path);

	if (path)
		try_path(&attempt, "%s", path);
	*ret = attempt.found;
	return attempt.failed ? -1 : 0;
}
