#include "common/io/placement.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/io/files.h"

#define NEW_FILE (O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC)

char *path_with_suffix(const char *path, const char *suffix, unsigned try)
{
	char *text;
	int length = try > 1 ? asprintf(&text, "%s%s.%u", path, suffix, try)
			     : asprintf(&text, "%s%s", path, suffix);

	return length < 0 ? NULL : text;
}

/* A file with no name leaves nothing behind, however the tool ends. */
static int create_unnamed(struct placement *placement, mode_t mode)
{
	const char *path = placement->final_path;
	AUTO(free_memory) char *folder = strndup(path, (size_t)(path_last_part(path) - path));

	if (!folder || asprintf(&placement->temporary_path, "%s.pt-tools.%d.%p.partial", folder,
				getpid(), (void *)placement) < 0) {
		placement->temporary_path = NULL;
		return -1;
	}
	if (access("/proc/self/fd", X_OK) == 0) {
		int fd = open(*folder ? folder : ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);

		if (fd >= 0)
			return fd;
	}
	return open(placement->temporary_path, NEW_FILE, mode);
}

/* Never overwrites a FILE.partial, which holds what an earlier crash left. */
static int create_live(struct placement *placement, mode_t mode)
{
	for (unsigned try = 0;; try++) {
		AUTO(free_memory)
		char *path = path_with_suffix(placement->final_path, try ? ".partial" : "", try);
		int fd = path ? open(path, NEW_FILE, mode) : -1;

		if (fd >= 0)
			placement->temporary_path = TAKE(path);
		if (fd >= 0 || errno != EEXIST)
			return fd;
	}
}

int placement_create(struct placement *placement, const char *path, mode_t mode, bool is_live)
{
	*placement = (struct placement){ realpath(path, NULL) ?: strdup(path), .is_live = is_live };
	if (!placement->final_path)
		return -1;
	return is_live ? create_live(placement, mode) : create_unnamed(placement, mode);
}

bool placement_link(const struct placement *placement, int fd)
{
	char source[32];
	struct stat status;

	if (!placement->final_path)
		return true;
	snprintf(source, sizeof(source), "/proc/self/fd/%d", fd);
	return fstat(fd, &status) == 0 &&
	       (status.st_nlink || linkat(AT_FDCWD, source, AT_FDCWD, placement->temporary_path,
					  AT_SYMLINK_FOLLOW) == 0);
}

static bool have_same_contents(const char *left, const char *right)
{
	struct error ignored;
	AUTO(close_fd)
	int a = file_open_regular(&ignored, left), b = file_open_regular(&ignored, right);
	off_t size = lseek(a, 0, SEEK_END);
	uint8_t pieces[2][16 * KIB];

	if (size < 0 || size != lseek(b, 0, SEEK_END))
		return false;
	for (uint64_t at = 0, count; at < (uint64_t)size; at += count) {
		count = min_u64((uint64_t)size - at, sizeof(pieces[0]));
		if (!file_read_at(a, pieces[0], count, at) ||
		    !file_read_at(b, pieces[1], count, at) ||
		    memcmp(pieces[0], pieces[1], count) != 0)
			return false;
	}
	return true;
}

static bool take_place(const char *from, const char *to, bool keeps_old)
{
	AUTO(free_memory) char *old = path_with_suffix(to, OLD_SUFFIX, 1);
	bool has_moved_old = keeps_old && old && rename(to, old) == 0;

	if (keeps_old && !has_moved_old && errno != ENOENT)
		return false;
	if (rename(from, to) == 0)
		return true;

	int failure = errno;

	if (has_moved_old)
		rename(old, to);
	errno = failure;
	return false;
}

bool placement_commit(struct placement *placement, bool keeps_old)
{
	if (placement->final_path &&
	    strcmp(placement->temporary_path, placement->final_path) != 0 &&
	    !take_place(placement->temporary_path, placement->final_path,
			keeps_old && !have_same_contents(placement->temporary_path,
							 placement->final_path)))
		return false;
	free(TAKE(placement->temporary_path));
	return true;
}

void placement_deinit(struct placement *placement, bool has_contents)
{
	if (placement->temporary_path && !(placement->is_live && has_contents))
		unlink(placement->temporary_path);
	free(placement->final_path);
	free(placement->temporary_path);
	*placement = (struct placement){ 0 };
}
