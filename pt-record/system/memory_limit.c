#include "pt-record/system/memory_limit.h"

#include <limits.h>
#include <stdio.h>

#include "pt-record/system/cgroup.h"
#include "pt-record/system/kernel_settings.h"

uint64_t memory_limit(void)
{
	/* The first two are cgroup v2's, and hold "max" if there is no limit. The last is cgroup
	 * v1's. */
	static const char *const files[] = { "memory.max", "memory.high", "memory.limit_in_bytes" };
	uint64_t limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	AUTO(free_memory) char *folder = cgroup_folder((uint32_t)getpid(), "memory");

	/* Every ancestor's limit holds too. A container often has its own cgroup mounted as the
	 * top.
	 */
	for (; folder && starts_with(folder, CGROUP_MOUNT); *strrchr(folder, '/') = '\0') {
		for (size_t i = 0; i < COUNT_OF(files); i++) {
			char path[PATH_MAX];

			snprintf(path, sizeof(path), "%s/%s", folder, files[i]);
			limit = min_u64(limit, strtoull(kernel_setting_text(path).text, NULL, 10)
						       ?: limit);
		}
	}
	return limit;
}
