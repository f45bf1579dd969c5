#include "common/elf/resolver.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "common/util/checksum.h"
#include "common/util/cursor.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

/* One walk through the places where a file may be. */
struct lookup {
	const struct resolver *resolver;
	const struct wanted_file *wanted;
	struct build_id_text id;
	int folder_length; /* of the object's path, up to its name */
	struct elf_file *found;
	struct error problem; /* the first file of another build, or else the first failure */
	bool saw_other_build;
};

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

static bool has_content(enum wanted_content content, const struct elf_file *file)
{
	struct elf_section section;

	if (content == WANTS_SYMBOLS)
		return elf_find_section(file, ".symtab", &section);
	/* A file that dwz shares among several objects may hold strings alone. */
	return content == WANTS_CODE || has_dwarf(file) ||
	       elf_find_section(file, ".debug_str", &section);
}

/* Wrong code shows as a mismatch with the trace, so code may be accepted on its path alone. Wrong
 * names would go unnoticed, so is_same_build demands proof for them. */
static bool is_same_code(const struct wanted_file *wanted, const struct elf_file *file,
			 struct error *why_not)
{
	error_set(why_not, "%s has changed: its build id is %s", file->name,
		  file->build_id.size ? build_id_format(&file->build_id).text : "missing");
	return !wanted->build_id.size || build_id_equal(&wanted->build_id, &file->build_id);
}

static bool is_same_build(const struct wanted_file *wanted, const struct elf_file *file,
			  struct error *why_not)
{
	if (wanted->content == WANTS_CODE)
		return is_same_code(wanted, file, why_not);
	if (wanted->build_id.size && file->build_id.size) {
		error_set(why_not, "%s: its build id is %s, but the code that ran had %s",
			  file->name, build_id_format(&file->build_id).text,
			  build_id_format(&wanted->build_id).text);
		return build_id_equal(&wanted->build_id, &file->build_id);
	}
	error_set(why_not, "%s: no build id or checksum shows that it belongs to the code that ran",
		  file->name);
	return wanted->link && checksum_bytes(0, file->bytes) == wanted->link_checksum;
}

static void refuse(const struct lookup *lookup, const char *path, const struct error *why)
{
	if (lookup->resolver->on_refusal)
		lookup->resolver->on_refusal(lookup->resolver->context, path, why);
}

/* Takes ownership of the file. */
static void consider(struct lookup *lookup, struct elf_file *candidate)
{
	AUTO(elf_file_closep) struct elf_file *file = candidate;
	struct error why_not;

	if (!has_content(lookup->wanted->content, file))
		return;
	if (is_same_build(lookup->wanted, file, &why_not)) {
		lookup->found = TAKE(file);
		return;
	}
	refuse(lookup, file->name, &why_not);
	if (!lookup->saw_other_build)
		lookup->problem = why_not;
	lookup->saw_other_build = true;
}

PRINTF_LIKE(2) static void try_path(struct lookup *lookup, const char *format, ...)
{
	char path[PATH_MAX];
	struct elf_file *file;
	struct error why_not;
	struct stat status;
	va_list arguments;

	if (lookup->found)
		return;
	va_start(arguments, format);
	size_t length = vsnprintf(path, sizeof(path), format, arguments);

	va_end(arguments);
	if (length >= sizeof(path))
		return;
	if (elf_file_open(&why_not, path, &file) == 0) {
		consider(lookup, file);
		return;
	}
	if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
		refuse(lookup, path, &why_not);
	if (!lookup->problem.message[0])
		lookup->problem = why_not;
}

/* `leaf` is "elf", "debug" or "vdso". Older versions of perf pad every id to 20 bytes, and keep a
 * file in place of a folder. */
static void try_perf_cache(struct lookup *lookup, const char *leaf)
{
	static const char zeros[] = "0000000000000000000000000000000000000000";
	const char *folder = getenv("PERF_BUILDID_DIR"), *root = folder ?: getenv("HOME");
	const char *id = lookup->id.text, *padding = zeros + min_u64(strlen(id), strlen(zeros));
	const char *paddings[] = { "", padding };

	for (size_t i = 0; *id && root && i < (*padding ? 2 : 1); i++) {
		try_path(lookup, "%s%s/.build-id/%.2s/%s%s/%s", root, folder ? "" : "/.debug", id,
			 id + 2, paddings[i], leaf);
		try_path(lookup, "%s%s/.build-id/%.2s/%s%s", root, folder ? "" : "/.debug", id,
			 id + 2, paddings[i]);
	}
}

static void try_own_vdso(struct lookup *lookup)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	struct elf_file *file;
	struct error ignored;

	if (lookup->found || !header)
		return;
	struct span bytes = { (const uint8_t *)header,
			      header->e_shoff + (size_t)header->e_shnum * header->e_shentsize };

	if (elf_file_from_copy(&ignored, bytes, "this host's vDSO", &file) == 0)
		consider(lookup, file);
}

static void look_for_code(struct lookup *lookup)
{
	const char *symfs = lookup->resolver->symfs, *path = lookup->wanted->path;
	bool has_id = lookup->wanted->build_id.size, is_vdso = strcmp(path, "[vdso]") == 0;

	if (symfs) {
		try_path(lookup, "%s%s%s", symfs, *symfs && *path != '/' ? "/" : "", path);
		if (has_id)
			try_path(lookup, "%s/%s", symfs, path_last_part(path));
	}
	/* Without a build id, nothing shows that this host's file is the one under --symfs. */
	if (!is_vdso && (!symfs || has_id))
		try_path(lookup, "%s", path);
	try_perf_cache(lookup, is_vdso ? "vdso" : "elf");
	if (is_vdso)
		try_own_vdso(lookup);
}

static void try_debug_folder(struct lookup *lookup, const char *root, const char *folder)
{
	const char *id = lookup->id.text, *path = lookup->wanted->path;
	const char *link = lookup->wanted->link;

	if (*id) {
		try_path(lookup, "%s%s/.build-id/%.2s/%s.debug", root, folder, id, id + 2);
		try_path(lookup, "%s%s/.build-id/%.2s/%s", root, folder, id, id + 2);
	}
	if (link) {
		try_path(lookup, "%s%s%.*s%s", root, folder, lookup->folder_length, path, link);
		try_path(lookup, "%s%s/%s", root, folder, link);
	}
	try_path(lookup, "%s%s%s.debug", root, folder, path);
	try_path(lookup, "%s%s%s", root, folder, path);
	try_path(lookup, "%s%s/%s.debug", root, folder, path_last_part(path));
	try_path(lookup, "%s%s/%s", root, folder, path_last_part(path));
}

static void try_root(struct lookup *lookup, const char *root, bool tries_object)
{
	const char *path = lookup->wanted->path, *link = lookup->wanted->link;

	if (tries_object && path[0] == '/')
		try_path(lookup, "%s%s", root, path);
	if (link && path[0] == '/') {
		try_path(lookup, "%s%.*s%s", root, lookup->folder_length, path, link);
		try_path(lookup, "%s%.*s.debug/%s", root, lookup->folder_length, path, link);
	}
	try_debug_folder(lookup, root, SYSTEM_DEBUG_FOLDER);
}

static void look_for_names(struct lookup *lookup)
{
	const struct resolver *resolver = lookup->resolver;

	for (size_t i = 0; i < resolver->debug_folder_count; i++)
		try_debug_folder(lookup, "", resolver->debug_folders[i]);
	if (resolver->symfs)
		try_root(lookup, resolver->symfs, true);
	try_root(lookup, "", !lookup->wanted->skips_object);
	try_perf_cache(lookup, "debug");
	try_perf_cache(lookup, "elf");
}

struct elf_file *resolver_find(const struct resolver *resolver, const struct wanted_file *wanted,
			       struct error *why_not)
{
	struct lookup lookup = { .resolver = resolver, .wanted = wanted };

	if (wanted->build_id.size)
		lookup.id = build_id_format(&wanted->build_id);
	lookup.folder_length = (int)(path_last_part(wanted->path) - wanted->path);
	if (wanted->content == WANTS_CODE)
		look_for_code(&lookup);
	else
		look_for_names(&lookup);
	if (!lookup.found)
		error_set(why_not, "%s",
			  lookup.problem.message[0] ? lookup.problem.message : "no copy was found");
	return lookup.found;
}

struct elf_file *resolver_try(const struct resolver *resolver, const struct wanted_file *wanted,
			      const char *path)
{
	struct lookup lookup = { .resolver = resolver, .wanted = wanted };

	try_path(&lookup, "%s", path);
	return lookup.found;
}

int local_image_open(struct error *err, const char *path, const struct build_id *build_id,
		     const char *symfs, struct elf_file **ret)
{
	*ret = resolver_find(&(struct resolver){ .symfs = symfs },
			     &(struct wanted_file){ WANTS_CODE, path, *build_id, .link = NULL },
			     err);
	return *ret ? 0 : -1;
}
