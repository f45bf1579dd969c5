#include "pt-record/system/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/io/files.h"
#include "pt-record/system/proc.h"

static int open_under(const char *folder, const char *name)
{
	char path[PATH_MAX];
	struct statfs file_system;

	if (snprintf(path, sizeof(path), "%s%s", folder, name) >= (int)sizeof(path))
		return -1;

	AUTO(close_fd) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || fstatfs(fd, &file_system) < 0 ||
	    (file_system.f_type != CGROUP2_SUPER_MAGIC && file_system.f_type != CGROUP_SUPER_MAGIC))
		return -1;
	return take_fd(&fd);
}

int cgroup_open(struct error *err, const char *name)
{
	static const char *const folders[] = { CGROUP_MOUNT "/perf_event/", CGROUP_MOUNT "/", "" };

	for (size_t i = 0; *name && i < COUNT_OF(folders); i++) {
		int fd = open_under(folders[i], name);

		if (fd >= 0)
			return fd;
	}
	return error_set(err,
			 "there is no cgroup '%s'; give its folder under " CGROUP_MOUNT
			 ", or its path in /proc/PID/cgroup",
			 name);
}

static int open_for_events(uint32_t pid)
{
	AUTO(free_memory) char *folder = cgroup_folder(pid, "perf_event");

	return folder && !strstr(folder, "/..") ? open_under(folder, "") : -1;
}

bool cgroup_was_left(int cgroup, uint32_t pid)
{
	AUTO(close_fd) int own = open_for_events(pid);
	struct stat wanted, found;

	return proc_is_live(pid) && (own < 0 || fstat(cgroup, &wanted) < 0 ||
				     fstat(own, &found) < 0 || wanted.st_ino != found.st_ino);
}

static bool descends_from(uint32_t pid, const id_list *ancestors)
{
	while (pid && pid != UNKNOWN_ID && !id_list_has(ancestors, pid))
		pid = proc_parent(pid);
	return pid != 0;
}

/* A cgroup's perf events also cover the cgroups below it, so there must be none: its folder then
 * has two links. A process of another pid namespace is listed as 0. */
int cgroup_open_exclusive(const id_list *pids)
{
	AUTO(close_fd) int cgroup = open_for_events(pids->items[0]);
	AUTO(close_fd)
	int list = cgroup < 0 ? -1 : openat(cgroup, "cgroup.procs", O_RDONLY | O_CLOEXEC);
	AUTO(buffer_free) struct buffer members = { 0 };
	struct error unreadable;
	struct stat folder;

	if (list < 0 || fstat(cgroup, &folder) < 0 || folder.st_nlink > 2 ||
	    file_read_rest(&unreadable, list, "cgroup.procs", MIB, &members) < 0)
		return -1;
	ARRAY_EACH(pid, pids) {
		if (cgroup_was_left(cgroup, *pid))
			return -1;
	}
	for (char *rest = (char *)buffer_text(&members); rest && *rest;) {
		if (!descends_from((uint32_t)strtoul(strsep(&rest, "\n"), NULL, 10), pids))
			return -1;
	}
	return take_fd(&cgroup);
}

static bool lists_controller(char *list, const char *controller)
{
	for (const char *name; (name = strsep(&list, ","));) {
		if (strcmp(name, controller) == 0)
			return true;
	}
	return false;
}

/* Each line is NUMBER:CONTROLLERS:PATH. Version 2's has no controllers, and comes last. */
char *cgroup_folder(uint32_t pid, const char *controller)
{
	AUTO(buffer_free) struct buffer groups = { 0 };
	struct error unreadable;

	if (file_read_all(&unreadable, proc_path(pid, "cgroup").text, MIB, &groups) < 0)
		return NULL;
	for (char *rest = (char *)buffer_text(&groups); rest && *rest;) {
		char *group = strsep(&rest, "\n"), *folder;

		strsep(&group, ":");

		char *controllers = strsep(&group, ":");

		if (!group || asprintf(&folder, CGROUP_MOUNT "/%s%s", controllers, group) < 0)
			continue;
		if (!*controllers || lists_controller(controllers, controller))
			return folder;
		free(folder);
	}
	return NULL;
}
