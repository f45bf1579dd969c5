#include "pt-record/system/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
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

int cgroup_open_common(const id_list *pids)
{
	AUTO(buffer_free) struct buffer common = { 0 };

	ARRAY_EACH(pid, pids) {
		AUTO(buffer_free) struct buffer own = { 0 };
		struct error ignored;

		if (file_read_all(&ignored, proc_path(*pid, "cgroup").text, MIB, &own) < 0)
			return -1;
		if (pid == pids->items)
			buffer_append(&common, own.data, own.size);
		else if (strcmp(buffer_text(&common), buffer_text(&own)) != 0)
			return -1;
	}

	/* With version 1 hierarchies, the file has a line for each before this one. */
	char *text = (char *)buffer_text(&common);

	if (!starts_with(text, "0::/") || starts_with(text, "0::/\n") ||
	    starts_with(text, "0::/.."))
		return -1;
	text[strcspn(text, "\n")] = '\0';
	return open_under(CGROUP_MOUNT, text + strlen("0::"));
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
