#include "pt-record/commands/symfs.h"

#include <fcntl.h>
#include <sys/stat.h>

int symfs_create(struct error *err, int folder, const char *path, bool appends)
{
	AUTO(free_memory) char *copy = strdup(path);
	AUTO(close_fd) int parent = fcntl(folder, F_DUPFD_CLOEXEC, 0);
	char *rest = copy, *name = copy ? strtok_r(copy, "/", &rest) : NULL;

	for (char *next; name && parent >= 0 && strcmp(name, "..") != 0; name = next) {
		next = strtok_r(NULL, "/", &rest);
		if (!next) {
			/* Always make a fresh file. Otherwise we would write through a hard link or
			 * into a FIFO. */
			if (!appends)
				unlinkat(parent, name, 0);
			int fd = openat(parent, name,
					O_WRONLY | O_NOFOLLOW | O_CLOEXEC |
						(appends ? O_APPEND : O_CREAT | O_EXCL),
					0600);

			return fd < 0 ? error_errno(err, "cannot write %s under symfs", path) : fd;
		}
		mkdirat(parent, name, 0700);
		AUTO(close_fd) int above = parent;

		parent = openat(above, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	}
	if (parent < 0)
		return error_errno(err, "cannot write %s under symfs", path);
	return error_set(err, "the path %s would lead outside symfs", path);
}
