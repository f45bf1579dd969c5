#include "pt-record/system/throttling.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "pt-record/system/cgroup.h"

static int open_statistics(uint32_t pid)
{
	AUTO(free_memory) char *folder = cgroup_folder(pid, "cpu");
	char path[PATH_MAX];

	if (!folder)
		return -1;
	snprintf(path, sizeof(path), "%s/cpu.stat", folder);
	return open(path, O_RDONLY | O_CLOEXEC);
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
