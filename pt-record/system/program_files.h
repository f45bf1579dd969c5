/* The ELF files that a program starts with, or that running processes have mapped. */
#pragma once

#include "common/elf/elf_file.h"
#include "pt-record/settings/settings.h"

struct program_file {
	struct elf_file *file;
	uint64_t inode;
	int fd;
};

/* Runtimes that name the code that they generate only if they are asked to. */
enum jit_runtime {
	JIT_UNKNOWN,
	JIT_JVM,
	JIT_NODE,
	JIT_PYTHON,
};

struct program_files {
	const char *program; /* for messages */
	ARRAY(struct program_file) files; /* the executable is first */
	bool has_jit_names; /* a running process writes a perf map or a jitdump */
	bool may_load_more; /* by dlopen, or by running another program */
};

/* Searches PATH as a shell does. On failure errno_value is ENOENT or EACCES. The caller frees. */
int program_find(struct error *err, const char *command, char **ret);

/* Whether `name` is the file's path or the last part of that, before or after links are
 * followed. */
bool program_file_is_named(const struct elf_file *file, uint64_t inode, const char *name);

int program_files_load(struct error *err, const struct settings *settings,
		       struct program_files *ret);
/* Adds the files of one more running process. */
int program_files_add_process(struct error *err, struct program_files *files, uint32_t pid);
enum jit_runtime program_files_runtime(const struct program_files *files);
void program_files_free(struct program_files *files);
