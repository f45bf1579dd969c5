#include "pt-symbolize/dwarf/split_units.h"

#include <dwarf.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/io/files.h"
#include "common/util/cursor.h"
#include "pt-symbolize/dwarf/package.h"

enum {
	FD_PATH_SIZE = 32
};

DEFINE_CLEANUP(Dwarf *, dwarf_end)

void split_units_deinit(struct split_units *split)
{
	ARRAY_EACH(package, &split->packages)
		elf_file_close(*package);
	array_free(&split->packages);
	free(split->blank_strings);
}

/* Adds a path to a list of terminated strings. `name` is relative to `folder` unless it is
 * absolute. */
static void add_path(struct buffer *paths, const char *root, const char *folder,
		     size_t folder_length, const char *name)
{
	if (*name == '/')
		folder_length = 0;
	buffer_printf(paths, "%s%.*s%s%s", root, (int)folder_length, folder,
		      folder_length ? "/" : "", name);
	buffer_append_zeros(paths, 1);
}

static void add_beside(struct buffer *paths, const char *root, const char *file, const char *name)
{
	add_path(paths, root, file, (size_t)(path_last_part(file) - file), name);
}

/* In each debug folder, beside the file that has the skeletons, and beside the object. */
static void list_paths(const struct split_units *split, const char *name, struct buffer *paths)
{
	for (size_t i = 0; i < split->resolver.debug_folder_count; i++) {
		const char *folder = split->resolver.debug_folders[i];

		add_path(paths, "", folder, strlen(folder), name);
	}
	add_beside(paths, "", split->skeletons->file->name, name);
	if (split->resolver.symfs)
		add_beside(paths, split->resolver.symfs, split->object_path, name);
	add_beside(paths, "", split->object_path, name);
}

static int open_packages(struct error *err, struct split_units *split)
{
	const char *files[] = { split->object_path, split->skeletons->file->name };
	AUTO(buffer_free) struct buffer paths = { 0 };

	split->has_sought_packages = true;
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		AUTO(buffer_free) struct buffer name = { 0 };

		buffer_printf(&name, "%s.dwp", path_last_part(files[i]));
		list_paths(split, buffer_text(&name), &paths);
	}
	if (buffer_check(err, &paths) < 0)
		return -1;
	for (struct cursor list = cursor_over(buffer_span(&paths)); cursor_left(&list);) {
		AUTO(elf_file_closep) struct elf_file *package = NULL;
		struct error ignored;

		if (elf_file_open(&ignored, cursor_string(&list), &package) == 0 &&
		    ARRAY_PUSH(err, &split->packages, package) < 0)
			return -1;
		package = NULL;
	}
	return 0;
}

/* Leaves `*fd` alone if no package has the unit. */
static int open_from_package(struct error *err, struct split_units *split, uint64_t unit_id,
			     int *fd)
{
	AUTO(buffer_free) struct buffer dwo = { 0 };

	if (!split->has_sought_packages && open_packages(err, split) < 0)
		return -1;
	ARRAY_EACH(package, &split->packages) {
		if (!package_extract_unit(*package, unit_id, &dwo))
			continue;
		if (buffer_check(err, &dwo) < 0)
			return -1;
		*fd = memfd_create("dwo", MFD_CLOEXEC);
		if (*fd < 0 || !file_write_all(*fd, dwo.data, dwo.size))
			return error_errno(err, "cannot unpack a unit of %s", (*package)->name);
		break;
	}
	return 0;
}

static bool has_unit(int fd, uint64_t wanted_id)
{
	AUTO(dwarf_endp) Dwarf *dwarf = dwarf_begin(fd, DWARF_C_READ);
	uint64_t id;
	uint8_t type;

	for (Dwarf_CU *unit = NULL;
	     dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, &type, NULL, NULL) == 0;) {
		if (type == DW_UT_split_compile &&
		    dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0 &&
		    id == wanted_id)
			return true;
	}
	return false;
}

/* Leaves `*fd` alone if no file has the unit. A relative build folder, as reproducible builds
 * record it, is tried from the working directory and from the folders of list_paths. */
static int open_dwo(struct error *err, const struct split_units *split, const char *build_folder,
		    const char *name, uint64_t unit_id, int *fd)
{
	AUTO(buffer_free) struct buffer as_built = { 0 };
	AUTO(buffer_free) struct buffer paths = { 0 };

	add_path(&as_built, "", build_folder, strlen(build_folder), name);
	add_path(&paths, "", "", 0, buffer_text(&as_built));
	list_paths(split, buffer_text(&as_built), &paths);
	list_paths(split, name, &paths);
	list_paths(split, path_last_part(name), &paths);
	if (buffer_check(err, &as_built) < 0 || buffer_check(err, &paths) < 0)
		return -1;
	for (struct cursor list = cursor_over(buffer_span(&paths)); cursor_left(&list);) {
		struct error ignored;
		AUTO(close_fd) int candidate = file_open_regular(&ignored, cursor_string(&list));

		if (candidate >= 0 && has_unit(candidate, unit_id)) {
			*fd = take_fd(&candidate);
			break;
		}
	}
	return 0;
}

/* Only libdw can link a split unit to its skeleton, and it cannot be given a file for that: it
 * opens the path that the skeleton names. So for this one call, libdw gets a string table in which
 * that name is the path of `fd`. */
static int link_unit(struct error *err, struct split_units *split, Dwarf_Die *skeleton,
		     size_t name_offset, int fd, Dwarf_Die *ret)
{
	Elf_Scn *strings = split->skeletons->strings;
	struct span real = dwarf_section_bytes(strings);

	if (!split->blank_strings && !(split->blank_strings = calloc(1, real.size + FD_PATH_SIZE)))
		return error_memory(err);
	snprintf(split->blank_strings + name_offset, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
	dwarf_section_replace(strings, (struct span){ (uint8_t *)split->blank_strings,
						      real.size + FD_PATH_SIZE });
	int status = dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, ret, NULL, NULL, NULL);

	dwarf_section_replace(strings, real);
	return status == 0 && ret->addr;
}

static const char *own_string(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

int split_units_find(struct error *err, struct split_units *split, Dwarf_Die *skeleton,
		     Dwarf_Die *ret)
{
	const char *name =
		own_string(skeleton, DW_AT_dwo_name) ?: own_string(skeleton, DW_AT_GNU_dwo_name);
	struct span strings = dwarf_section_bytes(split->skeletons->strings);
	size_t name_offset = (uintptr_t)name - (uintptr_t)strings.data;
	AUTO(close_fd) int fd = -1;
	uint64_t id;

	if (name_offset >= strings.size || !name ||
	    dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL) != 0)
		return 0;
	if (open_from_package(err, split, id, &fd) < 0 ||
	    (fd < 0 &&
	     open_dwo(err, split, own_string(skeleton, DW_AT_comp_dir) ?: "", name, id, &fd) < 0))
		return -1;
	return fd < 0 ? 0 : link_unit(err, split, skeleton, name_offset, fd, ret);
}
