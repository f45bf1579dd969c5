/* Control groups: their folders, and the descriptors that perf_event_open takes. */
#pragma once

#include "common/util/error.h"
#include "pt-record/settings/settings.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* `name` is a cgroup's folder, or its path as /proc/PID/cgroup gives it. Returns the descriptor. */
int cgroup_open(struct error *err, const char *name);
/* The version 2 cgroup that all of the processes are in; -1 if there is none but the root. */
int cgroup_open_common(const id_list *pids);
/* The folder of the process's cgroup for a controller such as "cpu", to be freed; or NULL. */
char *cgroup_folder(uint32_t pid, const char *controller);
