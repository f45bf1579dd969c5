#include "pt-record/system/throttling.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "common/io/files.h"
#include "pt-record/system/proc.h"

/* Each line is NUMBER:CONTROLLERS:PATH. Version 2's has no controllers, and comes last. */
static int open_statistics(uint32_t pid)
{
	AUTO(buffer_free) struct buffer groups = { 0 };
	struct error unreadable;

	if (file_read_all(&unreadable, proc_path(pid, "cgroup").text, MIB, &groups) < 0)
		return -1;
	for (char *rest = (char *)buffer_text(&groups); rest && *rest;) {
		char *group = strsep(&rest, "\n"), path[PATH_MAX];

		strsep(&group, ":");

		const char *controllers = strsep(&group, ":");

		if (!group || (*controllers && strcmp(controllers, "cpu") != 0 &&
			       !starts_with(controllers, "cpu,")))
			continue;
		snprintf(path, sizeof(path), "/sys/fs/cgroup/%s%s/cpu.stat", controllers, group);
		return open(path, O_RDONLY | O_CLOEXEC);
	}
	return -1;
}

static uint64_t read_total(int statistics)
{
	char text[1024] = "";

	if (pread(statistics, text, sizeof(text) - 1, 0) < 0)
		return 0;

	const char *version_1 = strstr(text, "throttled_time ");
	const char *version_2 = strstr(text, "throttled_usec ");

	if (version_1)
		return strtoull(strchr(version_1, ' '), NULL, 10);
	return version_2 ? strtoull(strchr(version_2, ' '), NULL, 10) * 1000 : 0;
}

struct throttling throttling_watch(uint32_t pid)
{
	int statistics = open_statistics(pid);

	return (struct throttling){ statistics, read_total(statistics) };
}

uint64_t throttling_since(const struct throttling *throttling)
{
	return max_u64(read_total(throttling->statistics), throttling->at_start) -
	       throttling->at_start;
}

void throttling_close(struct throttling *throttling)
{
	close_fd(&throttling->statistics);
	throttling->statistics = -1;
}
