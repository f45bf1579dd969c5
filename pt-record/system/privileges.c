#include "pt-record/system/privileges.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "pt-record/system/kernel_settings.h"

#define SCRIPT_LINE_SIZE 256 /* as much as the kernel reads */

static bool is_set_id(const struct stat *status)
{
	const mode_t sets_group = S_ISGID | S_IXGRP;

	return ((status->st_mode & S_ISUID) && status->st_uid != geteuid()) ||
	       ((status->st_mode & sets_group) == sets_group && status->st_gid != getegid());
}

static bool gains_capabilities(const char *path)
{
	struct vfs_ns_cap_data file = { 0 };

	getxattr(path, "security.capability", &file, sizeof(file));
	for (unsigned number = 0; number < 32 * COUNT_OF(file.data); number++) {
		if ((file.data[CAP_TO_INDEX(number)].permitted >> number % 32 & 1) &&
		    prctl(PR_CAPBSET_READ, number, 0, 0, 0) == 1 && !process_has_capability(number))
			return true;
	}
	return false;
}

/* What to say of the program, or NULL. */
static const char *find_obstacle(const char *path)
{
	struct statvfs mount;
	struct stat status;

	if (stat(path, &status) < 0 || statvfs(path, &mount) < 0)
		return NULL;
	if (!(mount.f_flag & ST_NOSUID) && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1) {
		if (is_set_id(&status))
			return "is set-id";
		if (gains_capabilities(path))
			return "has file capabilities";
	}
	return faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) < 0 ? "is not readable" : NULL;
}

int program_check_traceable(struct error *err, const char *path)
{
	AUTO(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	char line[SCRIPT_LINE_SIZE + 1] = "", *rest = line + strlen("#!");

	if (fd >= 0 && read(fd, line, SCRIPT_LINE_SIZE) > 0 && starts_with(line, "#!")) {
		rest += strspn(rest, " \t");
		path = strsep(&rest, " \t\n");
	}

	const char *obstacle = find_obstacle(path);

	return obstacle
		       ? error_set(
				 err,
				 "%s %s, and cannot be traced from its start; attach to it as root, or trace a copy",
				 path, obstacle)
		       : 0;
}
