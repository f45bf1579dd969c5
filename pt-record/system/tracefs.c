#include "pt-record/system/tracefs.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "common/util/base.h"

int tracefs_open(void)
{
	if (access("/sys/kernel/tracing/events", R_OK) == 0)
		return open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC);

	AUTO(close_fd) int context = fsopen("tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, 0);
}
