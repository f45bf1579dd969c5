#include "pt-record/commands/unpack_folder.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/util/notice.h"

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static const char *const names[] = { "symfs", "perf.data" };

int unpack_folder_open(struct error *err, struct unpack_folder *folder, const char *path,
		       struct output *data)
{
	AUTO(free_memory) char *staging = path_with_suffix(path, "/.pt-tools.XXXXXX", 1);

	if (!staging || (mkdir(path, 0700) < 0 && errno != EEXIST) || !mkdtemp(staging))
		return error_errno(err, "cannot write in %s", path);
	*folder = (struct unpack_folder){ path, TAKE(staging), .symfs = -1 };
	folder->data_path = path_with_suffix(folder->staging, "/perf.data", 1);

	AUTO(free_memory) char *symfs = path_with_suffix(folder->staging, "/symfs", 1);

	if (!folder->data_path || !symfs || mkdir(symfs, 0700) < 0 ||
	    (folder->symfs = open(symfs, OPEN_FOLDER)) < 0)
		return error_errno(err, "cannot write in %s", path);
	return output_open(err, data, folder->data_path, OUTPUT_PRIVATE);
}

static bool exists(int folder, const char *name, const char *suffix, unsigned try)
{
	AUTO(free_memory) char *whole = path_with_suffix(name, suffix, try);
	struct stat status;

	return whole && fstatat(folder, whole, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Both files get the same suffix, since each perf.data needs its own symfs. */
static int keep_earlier(struct error *err, const struct unpack_folder *folder, int top)
{
	unsigned try = 1;

	while (exists(top, names[0], OLD_SUFFIX, try) || exists(top, names[1], OLD_SUFFIX, try))
		try++;
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		AUTO(free_memory) char *old = path_with_suffix(names[i], OLD_SUFFIX, try);

		if (!exists(top, names[i], "", 1))
			continue;
		if (!old || renameat(top, names[i], top, old) < 0)
			return error_errno(err, "cannot move %s/%s aside", folder->path, names[i]);
		notice("the earlier %s/%s is kept as %s", folder->path, names[i], old);
	}
	return 0;
}

int unpack_folder_commit(struct error *err, struct unpack_folder *folder)
{
	AUTO(close_fd) int top = open(folder->path, OPEN_FOLDER);
	AUTO(close_fd) int staging = open(folder->staging, OPEN_FOLDER);

	if (top < 0 || staging < 0)
		return error_errno(err, "cannot write in %s", folder->path);
	if (keep_earlier(err, folder, top) < 0)
		return -1;
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		if (renameat(staging, names[i], top, names[i]) < 0)
			return error_errno(err, "cannot write %s/%s", folder->path, names[i]);
	}
	return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

void unpack_folder_deinit(struct unpack_folder *folder)
{
	const int most_descriptors = 8;

	if (!folder->staging)
		return;
	close_fd(&folder->symfs);
	nftw(folder->staging, remove_entry, most_descriptors, FTW_DEPTH | FTW_PHYS);
	free(TAKE(folder->staging));
	free(TAKE(folder->data_path));
}
