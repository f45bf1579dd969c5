#include "common/perf_data/files.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/io/files.h"

#define THREAD_FILE_PREFIX "data."

static int map_file(struct error *err, struct perf_files *files, int fd, const char *name)
{
	struct stat status;

	if (ARRAY_EXTEND(err, &files->all, files->all.count + 1) < 0)
		return -1;
	struct perf_file *file = &ARRAY_LAST(&files->all);

	file->name = strdup(name);
	if (!file->name)
		return error_memory(err);
	if (fstat(fd, &status) < 0)
		return error_errno(err, "%s", name);
	/* A thread that saw no record leaves an empty file. */
	if (!status.st_size)
		return 0;
	void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (bytes == MAP_FAILED)
		return error_errno(err, "cannot map %s", name);
	file->bytes = (struct span){ bytes, (size_t)status.st_size };
	return 0;
}

static int is_thread_file(const struct dirent *entry)
{
	if (!starts_with(entry->d_name, THREAD_FILE_PREFIX))
		return false;
	const char *number = entry->d_name + strlen(THREAD_FILE_PREFIX);

	return *number && !number[strspn(number, "0123456789")];
}

static int map_thread_file(struct error *err, struct perf_files *files, const char *folder,
			   const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	files->lacks_some |=
		strtoull(name + strlen(THREAD_FILE_PREFIX), NULL, 10) != files->all.count - 1;
	AUTO(close_fd) int fd = file_open_regular(err, path);

	return fd < 0 ? -1 : map_file(err, files, fd, path);
}

static int map_thread_files(struct error *err, struct perf_files *files, const char *folder)
{
	struct dirent **entries;
	int count = scandir(folder, &entries, is_thread_file, versionsort), result = 0;

	if (count < 0)
		return error_errno(err, "cannot list %s", folder);
	for (int i = 0; i < count; i++) {
		result = result ?: map_thread_file(err, files, folder, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return result;
}

int perf_files_map(struct error *err, struct perf_files *files, struct input *in,
		   const char *folder)
{
	int fd = input_make_seekable(err, in);

	files->is_folder = folder != NULL;
	if (fd < 0 || map_file(err, files, fd, input_name(in)) < 0)
		return -1;
	return folder ? map_thread_files(err, files, folder) : 0;
}

void perf_files_deinit(struct perf_files *files)
{
	ARRAY_EACH(file, &files->all) {
		if (file->bytes.size)
			munmap((void *)file->bytes.data, file->bytes.size);
		buffer_free(&file->inflated);
		free(file->name);
	}
	array_free(&files->all);
}

void perf_files_release_pages(const struct perf_files *files)
{
	ARRAY_EACH(file, &files->all)
		madvise((void *)file->bytes.data, file->bytes.size, MADV_DONTNEED);
}
