#include "pt-record/system/program_files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/io/files.h"
#include "pt-record/system/helper.h"
#include "pt-record/system/proc.h"
#include "pt-record/system/target_files.h"

static int check_runnable(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return errno == EACCES ? EACCES : ENOENT;
	return S_ISREG(status.st_mode) && access(path, X_OK) == 0 ? 0 : EACCES;
}

int program_find(struct error *err, const char *command, char **ret)
{
	const char *folders = strchr(command, '/') ? "" : getenv("PATH") ?: "/usr/bin:/bin";
	int failure = ENOENT;

	for (;; folders++) {
		int length = (int)strcspn(folders, ":");
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%.*s%s%s", length, folders, length ? "/" : "",
			 command);

		int problem = *command ? check_runnable(path) : ENOENT;

		if (!problem)
			return (*ret = strdup(path)) ? 0 : error_memory(err);
		if (problem == EACCES)
			failure = problem;
		folders += length;
		if (!*folders)
			break;
	}
	errno = failure;
	return error_errno(err, "cannot run %s", command);
}

static bool is_same_path(const char *path, const char *name)
{
	return starts_with(path, name) &&
	       (!path[strlen(name)] || strcmp(path + strlen(name), " (deleted)") == 0);
}

bool program_file_is_named(const struct elf_file *file, uint64_t inode, const char *name)
{
	struct stat status;

	if (strchr(name, '/'))
		return is_same_path(file->name, name) ||
		       (stat(name, &status) == 0 && status.st_ino == inode);

	AUTO(free_memory) char *real = realpath(file->name, NULL);

	return is_same_path(path_last_part(file->name), name) ||
	       (real && strcmp(path_last_part(real), name) == 0);
}

static const char *loader_of(const struct elf_file *file)
{
	ARRAY_EACH(segment, &file->segments) {
		struct cursor name =
			cursor_within(file->bytes, segment->p_offset, segment->p_filesz);

		if (segment->p_type == PT_INTERP)
			return cursor_string(&name);
	}
	return "";
}

/* Whether the file may load libraries or run other programs. A dynamic file then imports a function
 * such as dlopen. A static one defines it, or is stripped and cannot be told. */
static bool uses_a_loader(const struct elf_file *file)
{
	static const char *const loaders[] = { "dlopen",      "dlmopen",	 "execl",
					       "execv",	      "fexecve",	 "popen",
					       "posix_spawn", "syscall.forkExec" };
	struct elf_section table;
	Elf_Data *data;
	GElf_Sym symbol;

	bool is_static = !*loader_of(file) && !elf_find_section(file, ".gnu.version", &table);

	if (!elf_find_section(file, is_static ? ".symtab" : ".dynsym", &table) ||
	    !(data = elf_getdata(table.handle, NULL)))
		return is_static;
	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(file->elf, table.header.sh_link, symbol.st_name);

		for (size_t k = 0;
		     name && (is_static || symbol.st_shndx == SHN_UNDEF) && k < COUNT_OF(loaders);
		     k++) {
			if (starts_with(name, loaders[k]) || strcmp(name, "system") == 0)
				return true;
		}
	}
	return false;
}

static bool has_file(const struct program_files *files, uint64_t inode, const char *name)
{
	ARRAY_EACH(entry, &files->files) {
		if (entry->inode == inode && strcmp(entry->file->name, name) == 0)
			return true;
	}
	return false;
}

/* Takes over `fd`. A file that cannot be read, or is there already, is passed over. */
static int add_file(struct error *err, struct program_files *files, int owned_fd, const char *name)
{
	AUTO(close_fd) int fd = owned_fd;
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	struct error ignored;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || has_file(files, status.st_ino, name) ||
	    elf_file_from_fd(&ignored, fd, name, &file) < 0)
		return 0;
	if (ARRAY_PUSH(err, &files->files, (struct program_file){ file, status.st_ino, fd }) < 0)
		return -1;
	files->may_load_more |= uses_a_loader(file);
	file = NULL;
	fd = -1;
	return 0;
}

static int add_path(struct error *err, struct program_files *files, const char *path)
{
	struct error ignored;

	return add_file(err, files, file_open_regular(&ignored, path), path);
}

/* Asks the program's loader, as ldd does. Its lines end in "PATH (0xADDRESS)". */
static int add_libraries(struct error *err, struct program_files *files, const char *path)
{
	AUTO(free_memory) char *absolute = realpath(path, NULL);
	AUTO(buffer_free) struct buffer listing = { 0 };
	const char *argv[] = { loader_of(files->files.items[0].file), "--list", absolute, NULL };
	struct error ignored;

	if (!*argv[0] || !absolute ||
	    helper_run(&ignored, argv, (struct span){ 0 }, false, &listing) < 0)
		return 0;
	for (char *rest = (char *)buffer_text(&listing), *line; (line = strsep(&rest, "\n"));) {
		char *arrow = strstr(line, " => "), *end = strrchr(line, '(');
		char *start = arrow ? arrow + strlen(" => ") : line + strspn(line, "\t");

		if (!end || end <= start)
			continue;
		end[-1] = '\0';
		if (strchr(start, '/') && add_path(err, files, start) < 0)
			return -1;
	}
	return 0;
}

static int load_for_command(struct error *err, struct program_files *files, const char *command)
{
	AUTO(free_memory) char *path = NULL;

	files->program = command;
	if (program_find(err, command, &path) < 0 || add_path(err, files, path) < 0)
		return -1;
	if (files->files.count)
		return add_libraries(err, files, path);
	files->may_load_more = true; /* a script */
	return 0;
}

static bool has_perf_map(uint32_t pid)
{
	AUTO(close_fd) int folder = target_open_tmp(pid);
	struct stat status;
	char name[32];

	snprintf(name, sizeof(name), "perf-%u.map", proc_inner_pid(pid));
	return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

int program_files_add_process(struct error *err, struct program_files *files, uint32_t pid)
{
	AUTO(record_list_free) struct record_list records = { 0 };
	struct proc_path link = proc_path(proc_live_thread(pid), "exe");
	char executable[PATH_MAX] = "";
	struct error ignored;

	files->program = "the process";
	files->has_jit_names |= has_perf_map(pid);
	if (readlink(link.text, executable, sizeof(executable) - 1) > 0 &&
	    add_file(err, files, file_open_regular(&ignored, link.text), executable) < 0)
		return -1;
	if (proc_describe(err, pid, &records) < 0)
		return -1;
	ARRAY_EACH(listed, &records.records) {
		struct sideband_record record = record_list_get(&records, listed);

		files->has_jit_names |=
			sideband_maps_code(&record) && ends_with(record.mmap.path, ".dump");
		if (sideband_maps_code(&record) && record.mmap.inode &&
		    !has_file(files, record.mmap.inode, record.mmap.path) &&
		    add_file(err, files, target_open_mapped_file(&record, &(id_list){ 0 }),
			     record.mmap.path) < 0)
			return -1;
	}
	return 0;
}

int program_files_load(struct error *err, const struct settings *settings,
		       struct program_files *ret)
{
	*ret = (struct program_files){ 0 };
	if (settings->command.count)
		return load_for_command(err, ret, settings->command.items[0]);
	ARRAY_EACH(pid, &settings->pids) {
		if (program_files_add_process(err, ret, *pid) < 0)
			return -1;
	}
	return 0;
}

enum jit_runtime program_files_runtime(const struct program_files *files)
{
	static const struct {
		const char *name; /* of a file, up to its version or its extension */
		enum jit_runtime runtime;
	} known[] = { { "libjvm", JIT_JVM },	  { "libjli", JIT_JVM },   { "node", JIT_NODE },
		      { "nodejs", JIT_NODE },	  { "libnode", JIT_NODE }, { "python", JIT_PYTHON },
		      { "libpython", JIT_PYTHON } };

	ARRAY_EACH(entry, &files->files) {
		const char *name = path_last_part(entry->file->name);

		for (size_t i = 0; i < COUNT_OF(known); i++) {
			if (starts_with(name, known[i].name) &&
			    strcspn(name, ". 0123456789") == strlen(known[i].name))
				return known[i].runtime;
		}
	}
	return JIT_UNKNOWN;
}

void program_files_free(struct program_files *files)
{
	ARRAY_EACH(entry, &files->files) {
		elf_file_close(entry->file);
		close(entry->fd);
	}
	array_free(&files->files);
}
