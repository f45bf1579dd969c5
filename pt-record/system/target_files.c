#include "pt-record/system/target_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "pt-record/system/proc.h"
#include "pt-record/system/process_memory.h"

#define HANDLE (O_PATH | O_CLOEXEC)

int target_open_regular(int handle)
{
	AUTO(close_fd) int owned = handle;
	struct stat status;
	char path[32];

	if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode))
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* Below /proc/PID/root, a plain open would take an absolute link to start at our own root. */
static int find_in_root(uint32_t tid, const char *path)
{
	AUTO(close_fd) int root = open(proc_path(tid, "root").text, HANDLE);
	struct open_how how = { HANDLE, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };

	return root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

/* A process that has gone is taken to be the host's. */
int target_open_tmp(uint32_t pid)
{
	uint32_t tid = proc_live_thread(pid);
	int folder = open(proc_path(tid, "root/tmp").text, HANDLE | O_DIRECTORY | O_NOFOLLOW);

	if (folder < 0)
		folder = find_in_root(tid, "/tmp");
	return folder >= 0 || proc_is_live(tid) ? folder : open("/tmp", HANDLE);
}

/* For a path inside the process's root, where a matching inode number is proof enough. */
static int open_if_inode(int handle, const struct sideband_record *mapping)
{
	AUTO(close_fd) int fd = target_open_regular(handle);
	struct stat status;

	return fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == mapping->mmap.inode
		       ? take_fd(&fd)
		       : -1;
}

/* On btrfs, stat gives another device number than a mapping does. So the file is mapped here, and
 * the two mappings are compared. */
static bool is_on_device(int fd, uint64_t device)
{
	struct memory_region region = { 0 };
	struct stat status;

	if (fstat(fd, &status) == 0 &&
	    ((uint64_t)major(status.st_dev) << 32 | minor(status.st_dev)) == device)
		return true;

	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);

	if (page == MAP_FAILED)
		return false;
	memory_region_at((uint32_t)getpid(), (uintptr_t)page, &region);
	munmap(page, 1);
	return region.device == device;
}

/* For a path outside the process's root, where the device must match as well as the inode number.
 * On overlayfs, some kernels' perf records give the device of a layer, which nothing else shows. If
 * the process has gone by then, the inode number must do. */
static int open_if_same(int handle, const struct sideband_record *mapping)
{
	AUTO(close_fd) int fd = open_if_inode(handle, mapping);
	struct statfs file_system;

	if (fd < 0 || fstatfs(fd, &file_system) < 0)
		return -1;
	return is_on_device(fd, mapping->mmap.device) ||
			       (file_system.f_type == OVERLAYFS_SUPER_MAGIC &&
				!proc_is_live(mapping->tid))
		       ? take_fd(&fd)
		       : -1;
}

/* A memfd has no path, and only root may open map_files. */
static int open_through_descriptor(const struct sideband_record *mapping)
{
	AUTO(array_free) id_list numbers = { 0 };
	struct error ignored;

	proc_list_descriptors(&ignored, mapping->tid, &numbers);
	ARRAY_EACH(number, &numbers) {
		struct proc_path link = proc_path(mapping->tid, "fd/%u", *number);
		char target[PATH_MAX] = "";

		if (readlink(link.text, target, sizeof(target) - 1) < 0 ||
		    strcmp(target, mapping->mmap.path) != 0)
			continue;

		int fd = open_if_inode(open(link.text, HANDLE), mapping);

		if (fd >= 0)
			return fd;
	}
	return -1;
}

int target_open_mapped_file(const struct sideband_record *mapping, const id_list *neighbours)
{
	const char *path = mapping->mmap.path;
	uint64_t start = mapping->mmap.start, end = start + mapping->mmap.size;
	struct proc_path link =
		proc_path(mapping->tid, "map_files/%" PRIx64 "-%" PRIx64, start, end);
	int fd = open_if_inode(open(link.text, HANDLE), mapping);

	if (fd < 0)
		fd = open_if_inode(find_in_root(mapping->tid, path), mapping);
	if (fd < 0)
		fd = open_if_inode(open(proc_path(mapping->tid, "exe").text, HANDLE), mapping);
	if (fd < 0)
		fd = open_if_same(open(path, HANDLE), mapping);
	for (size_t i = 0; fd < 0 && i < neighbours->count; i++)
		fd = open_if_same(find_in_root(neighbours->items[i], path), mapping);
	return fd < 0 && strstr(path, " (deleted)") ? open_through_descriptor(mapping) : fd;
}
