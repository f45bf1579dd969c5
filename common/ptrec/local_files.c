#include "common/ptrec/local_files.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/io/files.h"
#include "common/util/notice.h"

#define JIT_FILE_LIMIT (2048 * MIB)

/* Anyone can put a link in /tmp, and what it leads to must not be copied. */
static int read_unless_link(const char *path, struct buffer *contents)
{
	struct stat named, opened;
	struct error ignored;
	AUTO(close_fd) int fd = file_open_regular(&ignored, path);

	if (fd < 0 || fstat(fd, &opened) < 0 || lstat(path, &named) < 0)
		return -1;
	if (named.st_dev == opened.st_dev && named.st_ino == opened.st_ino && opened.st_nlink == 1)
		return file_read_rest(&ignored, fd, path, JIT_FILE_LIMIT, contents);
	notice("%s is not used, because it is a link; put a copy under a folder, and name that with --symfs",
	       path);
	return -1;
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
	    (symfs ? file_read_all(&ignored, path, JIT_FILE_LIMIT, contents)
		   : read_unless_link(path, contents)) < 0)
		return 0;
	if (kind == ATTACHMENT_PERF_MAP)
		buffer_append(contents, "\n", 1);
	return kind;
}
