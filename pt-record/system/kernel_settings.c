#include "pt-record/system/kernel_settings.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/io/files.h"
#include "pt-record/settings/cpu_list.h"

struct short_text kernel_setting_text(const char *path)
{
	AUTO(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct short_text value = { "" };

	if (fd < 0 || read(fd, value.text, sizeof(value.text) - 1) < 0)
		value.text[0] = '\0';
	return value;
}

int64_t kernel_setting(const char *path, int base, int64_t otherwise)
{
	struct short_text value = kernel_setting_text(path);

	return value.text[0] ? strtoll(value.text, NULL, base) : otherwise;
}

int kernel_online_cpus(struct error *err, id_list *cpus)
{
	AUTO(buffer_free) struct buffer list = { 0 };

	if (file_read_all(err, "/sys/devices/system/cpu/online", MIB, &list) < 0)
		return -1;
	if (cpu_list_parse(err, buffer_text(&list), cpus) < 0)
		return -1;
	return cpus->count ? 0 : error_set(err, "/sys/devices/system/cpu/online lists no CPU");
}

bool process_has_capability(unsigned capability)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return syscall(SYS_capget, &header, sets) == 0 &&
	       (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

uint64_t lockable_memory(size_t cpu_count)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (process_has_capability(CAP_IPC_LOCK) || kernel_setting(PARANOID_SETTING, 10, 2) < 0 ||
	    limit.rlim_cur == RLIM_INFINITY)
		return UINT64_MAX;
	return limit.rlim_cur +
	       (uint64_t)kernel_setting("/proc/sys/kernel/perf_event_mlock_kb", 10, 0) * KIB *
		       cpu_count;
}

void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}
