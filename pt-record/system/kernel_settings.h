/* Small facts from /proc/sys and /sys, and this process's limits. */
#pragma once

#include "common/util/units.h"
#include "pt-record/settings/settings.h"

#define PARANOID_SETTING "/proc/sys/kernel/perf_event_paranoid"

/* "" if the file cannot be read. */
struct short_text kernel_setting_text(const char *path);
int64_t kernel_setting(const char *path, int base, int64_t otherwise);
int kernel_online_cpus(struct error *err, id_list *cpus);
bool process_has_capability(unsigned capability);
/* How much ring memory this process may have; UINT64_MAX if there is no limit. */
uint64_t lockable_memory(size_t cpu_count);
/* Each thread takes several descriptors for each CPU. */
void raise_descriptor_limit(void);
