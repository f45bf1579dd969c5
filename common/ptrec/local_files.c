#include "common/ptrec/local_files.h"

#include <stdio.h>
#include <sys/auxv.h>

#include "common/io/files.h"

#define JIT_FILE_LIMIT (2048 * MIB)

struct search {
	const struct build_id *build_id;
	struct elf_file *found;
	struct error first_problem;
	bool saw_other_build;
};

static void consider(struct search *search, struct elf_file *file)
{
	if (!search->build_id->size || build_id_equal(search->build_id, &file->build_id)) {
		search->found = file;
		return;
	}
	if (!search->saw_other_build)
		error_set(&search->first_problem, "%s has changed: its build id is %s", file->name,
			  file->build_id.size ? build_id_format(&file->build_id).text : "missing");
	search->saw_other_build = true;
	elf_file_close(file);
}

static void try_path(struct search *search, const char *prefix, const char *path)
{
	char joined[2 * PATH_MAX];
	struct elf_file *file;
	struct error problem;

	if (search->found)
		return;
	snprintf(joined, sizeof(joined), "%s%s%s", prefix, *prefix && *path != '/' ? "/" : "",
		 path);
	if (elf_file_open(&problem, joined, &file) == 0)
		consider(search, file);
	else if (!search->first_problem.message[0])
		search->first_problem = problem;
}

bool perf_cache_path(const struct build_id *build_id, const char *leaf, unsigned number,
		     char path[PATH_MAX])
{
	/* Older versions of perf pad every id to 20 bytes, and keep a file in place of a folder. */
	static const char zeros[] = "0000000000000000000000000000000000000000";
	const char *folder = getenv("PERF_BUILDID_DIR"), *root = folder ?: getenv("HOME");
	struct build_id_text id = build_id_format(build_id);
	const char *padding = zeros + min_u64(strlen(id.text), strlen(zeros));
	bool is_padded = number >= 2, is_folder = number % 2 == 0;

	if (!build_id->size || !root || number >= (*padding ? 4 : 2))
		return false;
	return snprintf(path, PATH_MAX, "%s%s/.build-id/%.2s/%s%s%s%s", root,
			folder ? "" : "/.debug", id.text, id.text + 2, is_padded ? padding : "",
			is_folder ? "/" : "", is_folder ? leaf : "") < PATH_MAX;
}

static void try_perf_cache(struct search *search, const char *leaf)
{
	char path[PATH_MAX];

	for (unsigned i = 0; perf_cache_path(search->build_id, leaf, i, path); i++)
		try_path(search, "", path);
}

static void try_own_vdso(struct search *search)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	struct elf_file *file;
	struct error ignored;

	if (search->found || !header)
		return;
	struct span bytes = { (const uint8_t *)header,
			      header->e_shoff + (size_t)header->e_shnum * header->e_shentsize };

	if (elf_file_from_copy(&ignored, bytes, "this host's vDSO", &file) == 0)
		consider(search, file);
}

int local_image_open(struct error *err, const char *path, const struct build_id *build_id,
		     const char *symfs, struct elf_file **ret)
{
	struct search search = { .build_id = build_id };
	bool is_vdso = strcmp(path, "[vdso]") == 0;

	if (symfs) {
		try_path(&search, symfs, path);
		if (build_id->size)
			try_path(&search, symfs, path_last_part(path));
	}
	/* Without a build id, nothing shows that this host's file is the one under --symfs. */
	if (!is_vdso && (!symfs || build_id->size))
		try_path(&search, "", path);
	try_perf_cache(&search, is_vdso ? "vdso" : "elf");
	if (is_vdso)
		try_own_vdso(&search);
	if (!search.found)
		return error_set(err, "%s",
				 search.first_problem.message[0] ? search.first_problem.message
								 : "no copy was found");
	*ret = search.found;
	return 0;
}

unsigned local_jit_file_read(const struct sideband_record *mapping, const char *symfs,
			     unsigned already_read, struct buffer *contents)
{
	const char *name = path_last_part(mapping->mmap.path);
	char path[2 * PATH_MAX];
	struct error ignored;
	unsigned kind;

	/* A JIT maps its dump as code, only so that the path is recorded. */
	if (starts_with(name, "jit-") && ends_with(name, ".dump")) {
		kind = ATTACHMENT_JITDUMP;
		snprintf(path, sizeof(path), "%s%s", symfs ?: "", mapping->mmap.path);
	} else if (!mapping_path_is_image(mapping->mmap.path) && mapping->pid != UNKNOWN_ID) {
		kind = ATTACHMENT_PERF_MAP;
		snprintf(path, sizeof(path), "%s/tmp/perf-%u.map", symfs ?: "", mapping->pid);
	} else {
		return 0;
	}
	if ((already_read >> kind & 1) ||
	    file_read_all(&ignored, path, JIT_FILE_LIMIT, contents) < 0)
		return 0;
	if (kind == ATTACHMENT_PERF_MAP)
		buffer_append(contents, "\n", 1);
	return kind;
}
